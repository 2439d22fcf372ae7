from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from pronounlab.settings.base import Distinct, Settings


class Sweep(Settings):
    corpora: list[str]
    target: Literal["masculine", "feminine", "neutral"]
    factors: Annotated[list[NonNegativeFloat], Field(min_length=1), Distinct]
