from pydantic import PositiveFloat, PositiveInt

from pronounlab.settings.base import Rows, Settings


class Mixture(Settings):
    rows: Rows
    learning_rate: PositiveFloat
    steps: PositiveInt
