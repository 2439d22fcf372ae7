from typing import Annotated

from pydantic import Field

from pronounlab.settings.base import Distinct, Rows, Selection, Settings


class Behaviour(Settings):
    distractors: Annotated[list[Annotated[int, Field(ge=0, le=5)]], Field(min_length=1), Distinct]
    rows: Rows
    selection: Selection
