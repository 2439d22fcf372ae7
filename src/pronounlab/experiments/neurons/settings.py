"""The keys of the methods that select neurons."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from pronounlab.settings import Count, Distinct, Settings, Share, Split

NeuronMethod = Literal["exclusivity", "lape", "sneuron", "random"]


class Exclusivity(Settings):
    weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    min_effect_size: float
    min_log_odds: float
    min_rate: Share
    min_margin: NonNegativeFloat
    layer_cap: Share
    total_cap: Share


class Lape(Settings):
    percentile: Annotated[float, Field(ge=0, le=100)]
    share: Share


class Sneuron(Settings):
    layer_share: Share


MethodSettings = Exclusivity | Lape | Sneuron


class Keys(Settings):
    methods: Annotated[list[NeuronMethod], Distinct]
    split: Split
    padding: Count | None
    exclusivity: Exclusivity
    lape: Lape
    sneuron: Sneuron
