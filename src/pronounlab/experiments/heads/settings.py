"""The head experiments' keys."""

from typing import Annotated, Literal, get_args

from pronounlab.settings import Count, Distinct, Distractors, Selection, Settings

RouteName = Literal["concept", "token", "binding"]
ROUTES = get_args(RouteName)
#: The share of all heads that a route may rest on and still count as local.
FEW_HEADS = 0.05
RankBy = Literal["logp", "accuracy"]
Correct = Literal["pair", "forms"]


class Heads(Settings):
    routes: Annotated[list[RouteName], Distinct]
    distractors: Distractors
    rows: Count
    test_rows: Count
    selection: Selection
    rank_by: RankBy
    correct: Correct
    swap_columns: bool
    top: Count
    draws: Count

    @property
    def runs(self) -> list[tuple[str, int]]:
        """Each route and number of distractors. With none there is no recency, and so no token route."""
        return [(route, count) for count in self.distractors for route in self.routes if count or route != "token"]


class Keys(Settings):
    heads: Heads
