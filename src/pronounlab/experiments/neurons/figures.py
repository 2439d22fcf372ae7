"""The figure of how the selected neurons spread over the layers (You et al., Figure 2)."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import Grid, side_by_side, whole_ticks
from pronounlab.experiments.words import WORDS_BY_COLUMN

BEFORE_CAPS = " before the caps"


def neurons_per_layer(table: pd.DataFrame) -> Figure:
    """Draw a bar for each layer and label, in a panel for each model, corpus and selection."""
    several_runs = len(table.groupby(["model", "corpus"])) > 1
    across = "selection" if several_runs else None
    grid = Grid(_panels(table), ["model", "corpus", "selection"], height=1.6, across=across)
    for axes, rows in grid:
        for gender, offset, width, colour in side_by_side(rows.gender):
            bars = rows[rows.gender == gender]
            axes.bar(bars.layer + offset, bars.neurons, width, color=colour, label=gender)
        axes.set(xlabel="Layer", ylabel="Neurons", ylim=(0, None))
        whole_ticks(axes, y=True)
    return grid.finish()


def _panels(table: pd.DataFrame) -> pd.DataFrame:
    """Give each method a panel, and a second one on a scale of its own if the caps removed any neurons."""
    # Random neurons have the counts of `exclusivity` by construction, so they are drawn only if alone.
    shown = table[table.method != "random"]
    if shown.empty:
        shown = table

    panels = []
    for (_, _, method), rows in shown.groupby(["model", "corpus", "method"], sort=False):
        title = WORDS_BY_COLUMN["method"].get(method, method)
        panels.append(rows.assign(selection=title, scale="", neurons=rows.selected))
        if (rows.before_caps > rows.selected).any():
            panels.append(rows.assign(selection=title + BEFORE_CAPS, scale=BEFORE_CAPS, neurons=rows.before_caps))
    return pd.concat(panels)
