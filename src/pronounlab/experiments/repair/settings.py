"""The config keys of the repair, and the names of its methods and test sets."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from pronounlab.settings import Count, Distinct, Distractors, Settings

UNREPAIRED = "none"
ADAPTERS = ("guided", "unguided")
METHODS = ("instruction", "constant", "heads", *ADAPTERS)

# The test sets.
HELD_OUT = "held out"
OTHER = "other templates"
UNSEEN = "unseen pronouns"

#: It becomes part of a prompt's template, in which braces would mark a field.
Instruction = Annotated[str, Field(min_length=1, pattern="^[^{}]*$")]


class RepairSample(Settings):
    """How many instances of which kinds are drawn."""

    rows: Count  # for training
    validation_rows: Count
    test_rows: Count  # with one distractor
    extra_rows: Count  # for each other number of distractors, for unseen pronouns, and for generated text
    distractors: Distractors
    unseen_pronouns: Annotated[list[str], Distinct]


class RepairTraining(Settings):
    """How each method is trained, and what it is chosen among."""

    instructions: Annotated[list[Instruction], Field(min_length=1), Distinct]
    heads: Count  # that are scaled
    layers: Count  # of an adapter
    rank: Count  # of an adapter
    examples_per_step: Count
    learning_rate: PositiveFloat  # of an adapter
    scalar_learning_rate: PositiveFloat  # of offsets and of heads' scales
    text_weight: NonNegativeFloat  # of the KL divergence on ordinary text, in the loss
    strengths: Annotated[list[PositiveFloat], Field(min_length=1), Distinct]
    max_perplexity_change: NonNegativeFloat


class Repair(RepairSample, RepairTraining):
    """All keys under `repair`. The two that name files are added here."""

    other_templates: str | None
    text: str


class Keys(Settings):
    """The key that this experiment adds under `fidelity`."""

    repair: Repair
