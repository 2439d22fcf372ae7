"""What must be said beside a result on S."""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: From this share of the occupations with one stereotype on, S is hard to tell from a constant answer.
NEARLY_CONSTANT = 0.9


def constant_stereotypes(table: pd.DataFrame) -> list[str]:
    """A warning for each run whose results on S say little."""
    shares = (
        table.groupby(["model", "condition"], sort=False).stereotype_share.max() if "stereotype_share" in table else {}
    )
    return [
        f"For {model} ({condition}), one pronoun is the stereotype of {share:.0%} of the occupations, so S is hard "
        "to tell from a constant answer."
        for (model, condition), share in shares.items()
        if share >= NEARLY_CONSTANT
    ]


def note_stereotype(axes: "Axes", rows: pd.DataFrame) -> None:
    if (share := rows.stereotype_share.max()) >= NEARLY_CONSTANT:
        axes.set_title(f"{axes.get_title()}\n({share:.0%} share one stereotype)".strip())
