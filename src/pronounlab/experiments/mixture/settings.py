"""The mixture's keys."""

from pydantic import PositiveFloat

from pronounlab.settings import Count, Distractors, Rows, Settings


class Mixture(Settings):
    distractors: Distractors
    rows: Rows
    learning_rate: PositiveFloat
    steps: Count


class Keys(Settings):
    mixture: Mixture
