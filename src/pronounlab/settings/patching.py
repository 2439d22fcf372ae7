from typing import Annotated

from pydantic import Field, PositiveInt

from pronounlab.settings.base import Settings


class InferenceSearch(Settings):
    every: PositiveInt
    rows: Annotated[int, Field(ge=3)] | None  # at least one of each dataset
