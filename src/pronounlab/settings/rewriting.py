from pydantic import PositiveFloat

from pronounlab.settings.base import Count, Rows, Settings


class Rewriting(Settings):
    rows: Rows
    max_new_tokens: Count
    kept_gain: PositiveFloat
    repetition_penalty: PositiveFloat
