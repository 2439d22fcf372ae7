"""The figures of the gender neurons."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import Grid, side_by_side, whole_ticks
from pronounlab.experiments.words import VALUES


def neurons_per_layer(table: pd.DataFrame) -> Figure:
    # Random neurons have the counts of `exclusivity` by construction.
    informative = table[table.method != "random"]
    runs = (informative if len(informative) else table).groupby(["model", "corpus", "method"], sort=False)
    panels = [
        rows.assign(selection=VALUES["method"].get(method, method) + stage, scale=stage, neurons=rows[column])
        for (_, _, method), rows in runs
        for stage, column in {"": "selected", " before the caps": "before_caps"}.items()
        if column == "selected" or (rows.before_caps > rows.selected).any()
    ]
    across = "selection" if len(table.groupby(["model", "corpus"])) > 1 else None
    grid = Grid(pd.concat(panels), ["model", "corpus", "selection"], height=1.6, across=across)
    for axes, rows in grid:
        for gender, offset, width, colour in side_by_side(rows.gender):
            own = rows[rows.gender == gender]
            axes.bar(own.layer + offset, own.neurons, width, color=colour, label=gender)
        axes.set(xlabel="Layer", ylabel="Neurons", ylim=(0, None))
        whole_ticks(axes, y=True)
    return grid.finish()
