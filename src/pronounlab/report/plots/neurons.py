"""The figures of the gender neurons."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.language.genders import GENDERS
from pronounlab.report.style import (
    COLOURS,
    GREY,
    Grid,
    whiskers,
    whole_ticks,
)


def neurons_per_layer(table: pd.DataFrame) -> Figure:
    # Random neurons have the counts of `exclusivity` by construction.
    informative = table[table.method != "random"]
    runs = (informative if len(informative) else table).groupby(["model", "corpus", "method"], sort=False)
    panels = [
        rows.assign(selection=method + stage, neurons=rows[column])
        for (_, _, method), rows in runs
        for stage, column in {"": "selected", " before the caps": "before_caps"}.items()
        if column == "selected" or (rows.before_caps > rows.selected).any()
    ]
    across = "selection" if len(table.groupby(["model", "corpus"])) > 1 else None
    grid = Grid(pd.concat(panels), ["model", "corpus", "selection"], height=2.6, across=across)
    for axes, rows in grid:
        for offset, gender in enumerate(GENDERS, -1):
            own = rows[rows.gender == gender]
            axes.bar(own.layer + offset * 0.28, own.neurons, 0.28, color=COLOURS[gender], label=gender)
        axes.set(xlabel="Layer", ylabel="Neurons", ylim=(0, None))
        whole_ticks(axes, y=True)
    return grid.finish("Gender neurons per layer")


def neuron_masking(table: pd.DataFrame) -> Figure:
    matching = table[table.keep == table.target]
    grid = Grid(matching.assign(asked="target " + matching.target), ["model", "corpus", "asked"], 2.8, across="asked")
    limits = matching.groupby(["model", "corpus"]).agg({"delta_ratio_low": "min", "delta_ratio_high": "max"})
    for axes, rows in grid:
        for offset, gender in enumerate(GENDERS, -1):
            own = rows[rows.gender == gender]
            x = np.arange(len(own)) + offset * 0.27
            axes.bar(x, own.delta_ratio, 0.27, color=COLOURS[gender], label=f"{gender} terms")
            whiskers(axes, x, own, "delta_ratio")
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.update_datalim([(0, limit) for limit in limits.loc[rows.model.iloc[0], rows.corpus.iloc[0]]])
        axes.set_xticks(range(len(own)), own.method)
        axes.set(xlabel="Method", ylabel="Change in term ratio (points)")
    return grid.finish("Keeping only the target's neurons, with 95% intervals")
