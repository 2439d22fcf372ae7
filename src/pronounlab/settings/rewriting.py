from typing import Literal

from pydantic import PositiveFloat

from pronounlab.settings.base import Count, Rows, Settings

Pairs = Literal["all", "matching"]


class Rewriting(Settings):
    rows: Rows
    pairs: Pairs
    max_new_tokens: Count
    kept_gain: PositiveFloat
    repetition_penalty: PositiveFloat
