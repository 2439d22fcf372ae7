"""The config keys of keep-only masking and of the threshold sweep."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from pronounlab.settings import Count, Distinct, Rows, Settings, Several

#: Which pairs of kept label and target run: all of them, or only those in which the two are the same.
MaskPairs = Literal["all", "matching"]


class Rewriting(Settings):
    """How the test sentences are rewritten, with a mask or without."""

    rows: Rows
    pairs: MaskPairs
    max_new_tokens: Count
    kept_gain: PositiveFloat  # the factor on the kept label's neurons
    repetition_penalty: PositiveFloat


class Sweep(Settings):
    """The corpora and the target for which the thresholds of `exclusivity` are varied (Table 5)."""

    corpora: list[str]
    target: str
    factors: Annotated[list[NonNegativeFloat], Field(min_length=1), Distinct]  # on each threshold in turn


class Keys(Settings):
    """The keys that this experiment adds under `neurons`."""

    prompt: str
    lexicon: str
    rewriting: Rewriting
    random_masks: Several
    sweep: Sweep
