from pydantic import PositiveFloat

from pronounlab.settings.base import Count, Distractors, Rows, Settings


class Mixture(Settings):
    distractors: Distractors
    rows: Rows
    learning_rate: PositiveFloat
    steps: Count
