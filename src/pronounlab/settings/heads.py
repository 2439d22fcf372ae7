from typing import Literal

from pronounlab.settings.base import Count, Selection, Settings

ROUTES = ("concept", "token")
RankBy = Literal["logp", "accuracy"]


class Heads(Settings):
    rows: Count
    test_rows: Count
    selection: Selection
    rank_by: RankBy
    swap_columns: bool
    top: Count
    draws: Count
