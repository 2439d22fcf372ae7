"""A result on the stereotype mechanism S says little if nearly all occupations have the same stereotype.

These functions say so, beside a table and in a figure. They read the column `stereotype_share`, which is the share of
the occupations that have the commonest stereotype.
"""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A pronoun that takes at least this share, of the occupations or of the answers, is as good as a constant answer.
NEARLY_CONSTANT = 0.9


def constant_stereotypes(table: pd.DataFrame) -> list[str]:
    """Return a warning for each model and condition whose results on S say little."""
    if "stereotype_share" not in table:
        return []
    shares = table.groupby(["model", "condition"], sort=False).stereotype_share.max()
    return [
        f"For {model} ({condition}), one pronoun is the stereotype of {share:.0%} of the occupations, so S is hard "
        "to tell from a constant answer."
        for (model, condition), share in shares.items()
        if share >= NEARLY_CONSTANT
    ]


def note_stereotype(axes: "Axes", rows: pd.DataFrame) -> None:
    """Add a line to a panel's title if its results on S say little."""
    share = rows.stereotype_share.max()
    if share >= NEARLY_CONSTANT:
        title = f"{axes.get_title()}\n({share:.0%} share one stereotype)"
        axes.set_title(title.strip())
