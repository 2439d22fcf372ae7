"""The mixture's figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.caveats import stereotype_note
from pronounlab.experiments.style import GREY, Grid, whiskers, with_setting


def mixture(table: pd.DataFrame) -> Figure:
    grid = Grid(with_setting(table), ["model", "condition", "setting"], height=3.2)
    for axes, rows in grid:
        for offset, (index, colour) in zip((-0.15, 0.15), {"base": GREY, "patched": "black"}.items(), strict=True):
            own = rows[rows["index"] == index]
            x = np.arange(len(own)) + offset
            axes.plot(x, own.jss_held_out, "o", color=colour, markersize=4, label=f"indexing {index}, cell held out")
            axes.plot(x, own.jss, "_", color=colour, markersize=9)
            whiskers(axes, x, own, "jss_held_out", colour)
        axes.plot([], [], "_", color=GREY, markersize=9, label="no cell held out")
        axes.axvspan(len(own) - 2.5, len(own) - 0.5, color=GREY, alpha=0.12, linewidth=0, label="baselines")
        axes.set_xticks(range(len(own)), own.variant.str.replace("_", " "), rotation=45, ha="right")
        axes.set(
            xlabel="Variant" + stereotype_note(rows), ylabel="Jensen-Shannon similarity", xlim=(-0.5, len(own) - 0.5)
        )
    return grid.finish("The mixture and its ablations, with 95% intervals")
