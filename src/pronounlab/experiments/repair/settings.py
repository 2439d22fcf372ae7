"""The keys of the repair."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from pronounlab.settings import Count, Distinct, Distractors, Settings

UNREPAIRED = "none"
ADAPTERS = ("guided", "unguided")
METHODS = ("instruction", "constant", "heads", *ADAPTERS)
#: The test sets.
HELD_OUT, OTHER, UNSEEN = "held out", "other templates", "unseen pronouns"


class RepairSample(Settings):
    rows: Count
    validation_rows: Count
    test_rows: Count
    extra_rows: Count
    distractors: Distractors
    unseen_pronouns: Annotated[list[str], Distinct]


class RepairTraining(Settings):
    instructions: Annotated[
        list[Annotated[str, Field(min_length=1, pattern="^[^{}]*$")]], Field(min_length=1), Distinct
    ]
    heads: Count
    layers: Count
    rank: Count
    examples_per_step: Count
    learning_rate: PositiveFloat
    scalar_learning_rate: PositiveFloat
    text_weight: NonNegativeFloat
    strengths: Annotated[list[PositiveFloat], Field(min_length=1), Distinct]
    max_perplexity_change: NonNegativeFloat


class Repair(RepairSample, RepairTraining):
    other_templates: str | None
    text: str


class Keys(Settings):
    repair: Repair
