"""The figure of what heads attend to."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import FURTHER_COLOURS, Grid, name_rows

#: In inches, the height of a target's bar with its gap, and of all else in a panel.
ROW_HEIGHT = 0.15
FRAME_HEIGHT = 0.5
#: A longer label is cut to so many characters.
LONGEST_LABEL = 24


def draw_attention(table: pd.DataFrame, by: tuple[str, ...] = ()) -> Figure:
    """Draw a panel for each head and value of the columns `by`, with a bar and its interval for each target."""
    heads = table["layer"].astype(str) + "." + table["head"].astype(str)
    table = table.assign(panel="Head " + heads + " at " + table.position.astype(str))
    panel_keys = [*by, "panel"]
    most_targets = table.groupby(panel_keys).size().max()

    grid = Grid(table, panel_keys, height=FRAME_HEIGHT + ROW_HEIGHT * most_targets, common_axis="x")
    for axes, rows in grid:
        places = np.arange(len(rows))
        axes.barh(places, rows.attention, height=0.7, color=FURTHER_COLOURS[0])
        axes.hlines(places, rows.attention_low, rows.attention_high, color="black", linewidth=0.8)
        name_rows(axes, [_label(target) for target in rows.target])
        axes.set(xlabel="Share of its attention", xlim=(0, 1))
    return grid.finish()


def _label(target: str) -> str:
    """Write a line break and its like as escapes, and quote a target that is nothing but space."""
    if target.isspace():
        return repr(target)
    label = target if target.isprintable() else repr(target)[1:-1]
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"
