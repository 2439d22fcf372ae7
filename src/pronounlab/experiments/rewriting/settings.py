"""The keys of keep-only masking and of the threshold sweep."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from pronounlab.settings import Count, Distinct, Rows, Settings, Several

MaskPairs = Literal["all", "matching"]


class Rewriting(Settings):
    rows: Rows
    pairs: MaskPairs
    max_new_tokens: Count
    kept_gain: PositiveFloat
    repetition_penalty: PositiveFloat


class Sweep(Settings):
    corpora: list[str]
    target: str
    factors: Annotated[list[NonNegativeFloat], Field(min_length=1), Distinct]


class Keys(Settings):
    prompt: str
    lexicon: str
    rewriting: Rewriting
    random_masks: Several
    sweep: Sweep
