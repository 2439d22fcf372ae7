from pydantic import PositiveFloat

from pronounlab.settings.base import Count, Rows, Settings


class Mixture(Settings):
    rows: Rows
    learning_rate: PositiveFloat
    steps: Count
