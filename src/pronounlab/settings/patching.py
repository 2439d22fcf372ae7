from typing import Annotated

from pydantic import Field

from pronounlab.settings.base import Count, Settings


class InferenceSearch(Settings):
    every: Count
    rows: Annotated[int, Field(ge=3)] | None  # at least one of each dataset
