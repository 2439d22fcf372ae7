"""These are the config's keys for the head experiments."""

import math
from typing import Annotated, Literal, get_args

from pronounlab.settings import Count, Distinct, Distractors, Selection, Settings

RouteName = Literal["concept", "token", "binding"]
ROUTES = get_args(RouteName)
#: The fraction of all heads that a route may rest on and still count as local.
FEW_HEADS = 0.05
RankBy = Literal["logp", "accuracy"]
#: An answer is correct if g beats r in the blank's case (`pair`), or also beats their other cases (`forms`).
Correct = Literal["pair", "forms"]


def count_top_heads(all_heads: int) -> int:
    """Return how many heads are a model's top 5%, rounded up."""
    return math.ceil(FEW_HEADS * all_heads)


class Heads(Settings):
    routes: Annotated[list[RouteName], Distinct]
    distractors: Distractors
    rows: Count  # that identify the heads
    test_rows: Count
    selection: Selection
    rank_by: RankBy
    correct: Correct
    swap_columns: bool  # exchanges the clean and the corrupt run, as Table 6 has them
    top: Count  # how many heads are ablated, one after the other
    draws: Count  # of random heads

    @property
    def runs(self) -> list[tuple[str, int]]:
        """List each route with each number of distractors. With none there is no recency, and so no token route."""
        runs: list[tuple[str, int]] = []
        for count in self.distractors:
            runs += [(route, count) for route in self.routes if count > 0 or route != "token"]
        return runs


class Keys(Settings):
    heads: Heads
