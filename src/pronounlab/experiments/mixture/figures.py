"""The mixture's figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.caveats import note_stereotype
from pronounlab.experiments.style import FURTHER, GREY, Grid, dots, name_rows, with_setting
from pronounlab.experiments.words import in_words

INDEXINGS = {"base": (-0.17, FURTHER[1], "cells by the base"), "patched": (0.17, FURTHER[0], "cells as patched")}


def mixture(table: pd.DataFrame) -> Figure:
    grid = Grid(in_words(with_setting(table)), ["model", "condition", "setting"], height=2.1, share="x")
    for axes, rows in grid:
        for index, (offset, colour, label) in INDEXINGS.items():
            own = rows[rows["index"] == index]
            dots(axes, np.arange(len(own)) + offset, own, "jss_held_out", color=colour, label=label)
        axes.axhspan(len(own) - 2.5, len(own) - 0.5, color=GREY, alpha=0.12, linewidth=0)
        name_rows(axes, own.variant)
        axes.set(xlabel="Jensen-Shannon similarity")
        note_stereotype(axes, rows)
    return grid.finish()
