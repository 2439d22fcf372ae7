"""The masking experiment's figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, dots, name_rows, side_by_side, zero_line
from pronounlab.experiments.words import in_words


def neuron_masking(ratios: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    panels = in_words(pd.concat([ratios.assign(scale="gain"), quality.assign(scale="cost")]).query("keep == target"))
    panels = panels.assign(row=panels.target + " target, " + panels.method)
    order = pd.Index([row for _, own in panels.groupby("target", sort=False) for row in own.row.unique()])
    grid = Grid(panels, ["model", "corpus", "scale"], 0.6 + 0.22 * len(order), "scale", share="x", widths=[2, 1])
    for axes, rows in grid:
        y = order.get_indexer(rows.row)
        if rows.scale.iloc[0] == "cost":
            axes.hlines(y, rows.unmasked_content_kept, rows.content_kept, color=GREY, linewidth=0.9)
            axes.plot(rows.unmasked_content_kept, y, "|", color="black", ms=6, label="unmasked", clip_on=False)
            axes.plot(rows.content_kept, y, "s", color="black", ms=3, label="masked", clip_on=False)
            axes.set(xlabel="Content kept", xlim=(0, 1))
        else:
            for gender, offset, _, colour in side_by_side(rows.gender):
                own, aimed = (np.asarray(column == gender) for column in (rows.gender, rows.target))
                dots(
                    axes,
                    y[own & aimed] + offset,
                    rows[own & aimed],
                    "delta_ratio",
                    color=colour,
                    label=f"{gender} terms",
                )
                dots(
                    axes,
                    y[own & ~aimed] + offset,
                    rows[own & ~aimed],
                    "delta_ratio",
                    color=colour,
                    mfc="white",
                    markersize=2.5,
                )
            zero_line(axes)
            axes.set(xlabel="Change in terms per hundred words")
        for at in range(0, len(order), 2):
            axes.axhspan(at - 0.5, at + 0.5, color=GREY, alpha=0.07, linewidth=0)
        name_rows(axes, order)
    return grid.finish()
