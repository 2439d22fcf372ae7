"""The mixture's keys."""

from pydantic import PositiveFloat

from pronounlab.settings import Count, Distractors, Rows, Settings

#: "G adds little": without G, the mixture loses less than this share of its gain over a constant answer.
LITTLE = 0.25


class Mixture(Settings):
    distractors: Distractors
    rows: Rows
    learning_rate: PositiveFloat
    steps: Count


class Keys(Settings):
    mixture: Mixture
