"""The figure of what keep-only masking gains in term ratios, and what it costs in content."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, dots, name_rows, side_by_side, zero_line
from pronounlab.experiments.words import in_words


def neuron_masking(ratios: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    """Draw a row for each target and method, with the gain in the left panel and the cost in the right."""
    panels = pd.concat([ratios.assign(scale="gain"), quality.assign(scale="cost")])
    panels = in_words(panels.query("keep == target"))
    panels = panels.assign(row=panels.target + " target, " + panels.method)
    row_names = _rows_by_target(panels)

    height = 0.6 + 0.22 * len(row_names)
    grid = Grid(panels, ["model", "corpus", "scale"], height=height, across="scale", common_axis="x", widths=[2, 1])
    for axes, rows in grid:
        y = row_names.get_indexer(rows.row)
        if rows.scale.iloc[0] == "cost":
            _draw_cost(axes, y, rows)
        else:
            _draw_gain(axes, y, rows)
        for shaded_row in range(0, len(row_names), 2):
            axes.axhspan(shaded_row - 0.5, shaded_row + 0.5, color=GREY, alpha=0.07, linewidth=0)
        name_rows(axes, row_names)
    return grid.finish()


def _rows_by_target(panels: pd.DataFrame) -> pd.Index:
    """List the names of the figure's rows, with those of one target together."""
    names = []
    for _, rows in panels.groupby("target", sort=False):
        names += list(rows.row.unique())
    return pd.Index(names)


def _draw_gain(axes: Axes, y: np.ndarray, rows: pd.DataFrame) -> None:
    """Mark the change in each label's terms: filled where that label is the target, and hollow elsewhere."""
    for gender, offset, _, colour in side_by_side(rows.gender):
        of_gender = np.asarray(rows.gender == gender)
        is_target = np.asarray(rows.target == gender)
        filled = of_gender & is_target
        hollow = of_gender & ~is_target
        dots(axes, y[filled] + offset, rows[filled], "delta_ratio", color=colour, label=f"{gender} terms")
        dots(axes, y[hollow] + offset, rows[hollow], "delta_ratio", color=colour, mfc="white", markersize=2.5)
    zero_line(axes)
    axes.set(xlabel="Change in terms per hundred words")


def _draw_cost(axes: Axes, y: np.ndarray, rows: pd.DataFrame) -> None:
    """Join the content that is kept without the mask to the content that is kept with it."""
    axes.hlines(y, rows.unmasked_content_kept, rows.content_kept, color=GREY, linewidth=0.9)
    axes.plot(rows.unmasked_content_kept, y, "|", color="black", ms=6, label="unmasked", clip_on=False)
    axes.plot(rows.content_kept, y, "s", color="black", ms=3, label="masked", clip_on=False)
    axes.set(xlabel="Content kept", xlim=(0, 1))
