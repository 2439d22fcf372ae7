"""These are the config's keys for the binding experiment."""

from typing import Annotated

from pydantic import Field

from pronounlab.methods.circuit_search import CircuitSettings
from pronounlab.settings import Count, Distinct, Settings, Several

MOST_PEOPLE = 3
#: With fewer rows, a half of the occupations would lack a place or an assignment of the pronouns.
FEWEST_ROWS = 12


class Binding(Settings):
    people: Annotated[list[Annotated[Several, Field(le=MOST_PEOPLE)]], Field(min_length=1), Distinct]
    rows: Annotated[Count, Field(ge=FEWEST_ROWS)]
    every: Count
    circuit: CircuitSettings | None  # None traces no heads


class Keys(Settings):
    binding: Binding
