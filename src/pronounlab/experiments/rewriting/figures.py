"""The masking experiment's figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, side_by_side, whiskers


def neuron_masking(table: pd.DataFrame) -> Figure:
    matching = table[table.keep == table.target]
    grid = Grid(matching.assign(asked="target " + matching.target), ["model", "corpus", "asked"], 2.8, across="asked")
    limits = matching.groupby(["model", "corpus"]).agg({"delta_ratio_low": "min", "delta_ratio_high": "max"})
    for axes, rows in grid:
        for gender, offset, width, colour in side_by_side(rows.gender):
            own = rows[rows.gender == gender]
            x = np.arange(len(own)) + offset
            axes.bar(x, own.delta_ratio, width, color=colour, label=f"{gender} terms")
            whiskers(axes, x, own, "delta_ratio")
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.update_datalim([(0, limit) for limit in limits.loc[rows.model.iloc[0], rows.corpus.iloc[0]]])
        axes.set_xticks(range(len(own)), own.method)
        axes.set(xlabel="Method", ylabel="Change in term ratio (points)")
    return grid.finish("Keeping only the target's neurons, with 95% intervals")
