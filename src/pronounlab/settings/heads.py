from typing import Literal

from pydantic import PositiveInt

from pronounlab.settings.base import Selection, Settings

ROUTES = ("concept", "token")
RankBy = Literal["logp", "accuracy"]


class Heads(Settings):
    rows: PositiveInt
    test_rows: PositiveInt
    selection: Selection
    rank_by: RankBy
    swap_columns: bool
    top: PositiveInt
    draws: PositiveInt
