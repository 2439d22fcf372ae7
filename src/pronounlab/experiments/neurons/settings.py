"""The config keys of the methods that select neurons. `selection.py` says how each is used."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from pronounlab.settings import Count, Distinct, Settings, Share, Split

NeuronMethod = Literal["exclusivity", "lape", "sneuron", "random"]


class Exclusivity(Settings):
    """The weights, thresholds and caps of the paper's method."""

    weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]  # of Eq. 1, 2 and 3
    min_effect_size: float  # Eq. 1, after normalising
    min_log_odds: float  # Eq. 2, after normalising
    min_rate: Share  # of the label's tokens, at which the neuron must be positive
    min_margin: NonNegativeFloat  # between the scores of the best label and the next
    layer_cap: Share  # of a layer's neurons, for one label
    total_cap: Share  # of all neurons, for one label


class Lape(Settings):
    """The settings of the baseline that selects by entropy."""

    percentile: Annotated[float, Field(ge=0, le=100)]  # of all rates, above which a rate is high
    share: Share  # of all neurons, which are kept


class Sneuron(Settings):
    """The setting of the baseline that selects by mean activation."""

    layer_share: Share  # of a layer's neurons, which are a label's most active


MethodSettings = Exclusivity | Lape | Sneuron


class Keys(Settings):
    """The keys that this experiment adds under `neurons`."""

    methods: Annotated[list[NeuronMethod], Distinct]
    split: Split
    padding: Count | None
    exclusivity: Exclusivity
    lape: Lape
    sneuron: Sneuron
