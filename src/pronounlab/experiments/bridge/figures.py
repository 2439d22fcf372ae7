"""The figure of what masking each label's neurons does to the accuracy on each pronoun."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, side_by_side, whiskers, with_setting
from pronounlab.tasks.pronouns.sets import CASES


def bridge(table: pd.DataFrame) -> Figure:
    """Draw a bar for each right pronoun and masked label, and a cross for the change under the random mask."""
    shown = with_setting(table[~table.group.isin(CASES)])
    grid = Grid(shown, ["model", "corpus", "setting"], across="setting")
    for axes, rows in grid:
        for label, offset, width, colour in side_by_side(rows.masked):
            bars = rows[rows.masked == label]
            x = np.arange(len(bars)) + offset
            axes.bar(x, bars.delta, width, color=colour, label=f"{label} masked")
            whiskers(axes, x, bars, "delta")
            random_delta = bars.random_accuracy - bars.unmasked_accuracy
            axes.plot(x, random_delta, "x", color="black", markersize=4, label="as many at random")
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_xticks(range(len(bars)), bars.group)  # every label has the same groups
        axes.set(xlabel="Right pronoun", ylabel="Change in accuracy")
    return grid.finish()
