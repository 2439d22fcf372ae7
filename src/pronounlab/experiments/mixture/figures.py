"""This function draws the mixture's figure."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.caveats import note_stereotype
from pronounlab.experiments.style import FURTHER_COLOURS, GREY, Grid, dots, name_rows, with_setting
from pronounlab.experiments.words import in_words


class DotStyle(NamedTuple):
    offset: float  # from the middle of the row
    colour: str
    label: str


INDEXING_STYLES = {
    "base": DotStyle(-0.17, FURTHER_COLOURS[1], "cells by the base's pronouns"),
    "patched": DotStyle(0.17, FURTHER_COLOURS[0], "cells by the patched pronouns"),
}
#: The last variants, `uniform` and `prior`, are baselines.
BASELINES = 2


def mixture(table: pd.DataFrame) -> Figure:
    """Draw each variant's held-out JSS in a row, with a dot for each indexing of the cells."""
    table = in_words(with_setting(table))
    grid = Grid(table, ["model", "condition", "setting"], height=2.1, common_axis="x")
    for axes, rows in grid:
        for indexing, style in INDEXING_STYLES.items():
            variants = rows[rows["index"] == indexing]
            y = np.arange(len(variants)) + style.offset
            dots(axes, y, variants, "jss_held_out", color=style.colour, label=style.label)
        # Both indexings have the same variants.
        lower_edge = len(variants) - 0.5
        axes.axhspan(lower_edge - BASELINES, lower_edge, color=GREY, alpha=0.12, linewidth=0)
        name_rows(axes, variants.variant)
        axes.set(xlabel="Jensen-Shannon similarity")
        axes.locator_params(axis="x", nbins=4)
        note_stereotype(axes, rows)
    return grid.finish()
