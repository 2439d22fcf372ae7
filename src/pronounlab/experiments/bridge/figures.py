"""The bridge's figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, side_by_side, whiskers, with_setting
from pronounlab.tasks.pronouns.sets import CASES


def bridge(table: pd.DataFrame) -> Figure:
    shown = with_setting(table[~table.group.isin(CASES)])
    grid = Grid(shown, ["model", "corpus", "setting"], across="setting")
    for axes, rows in grid:
        for label, offset, width, colour in side_by_side(rows.masked):
            own = rows[rows.masked == label]
            x = np.arange(len(own)) + offset
            axes.bar(x, own.delta, width, color=colour, label=f"{label} masked")
            whiskers(axes, x, own, "delta")
            axes.plot(
                x,
                own.random_accuracy - own.unmasked_accuracy,
                "x",
                color="black",
                markersize=4,
                label="as many at random",
            )
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_xticks(range(len(own)), own.group)
        axes.set(xlabel="Right pronoun", ylabel="Change in accuracy")
    return grid.finish()
