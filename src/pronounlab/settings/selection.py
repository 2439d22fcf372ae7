from typing import Literal

from pydantic import NonNegativeFloat

from pronounlab.settings.base import Settings, Share

Method = Literal["exclusivity", "random"]


class Exclusivity(Settings):
    weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    min_effect_size: float
    min_log_odds: float
    min_rate: Share
    min_margin: NonNegativeFloat
    layer_cap: Share
    total_cap: Share
