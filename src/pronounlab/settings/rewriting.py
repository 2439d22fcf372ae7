from pydantic import PositiveFloat, PositiveInt

from pronounlab.settings.base import Rows, Settings


class Rewriting(Settings):
    rows: Rows
    max_new_tokens: PositiveInt
    kept_gain: PositiveFloat
    repetition_penalty: PositiveFloat
