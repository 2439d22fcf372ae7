"""The bridge's figure."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import COLOURS, GREY, Grid, whiskers, with_setting
from pronounlab.tasks.gender.labels import GENDERS
from pronounlab.tasks.pronouns.sets import CASES


def bridge(table: pd.DataFrame) -> Figure:
    shown = with_setting(table[~table.group.isin(CASES)])
    grid = Grid(shown, ["model", "corpus", "setting"], height=2.8, across="setting")
    for axes, rows in grid:
        for offset, label in enumerate(GENDERS, -1):
            own = rows[rows.masked == label]
            x = np.arange(len(own)) + offset * 0.27
            axes.bar(x, own.delta, 0.27, color=COLOURS[label], label=f"{label} masked")
            whiskers(axes, x, own, "delta")
            axes.plot(
                x,
                own.random_accuracy - own.unmasked_accuracy,
                "x",
                color="black",
                markersize=4,
                label="as many at random",
            )
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_xticks(range(len(own)), own.group)
        axes.set(xlabel="Correct pronoun", ylabel="Change in accuracy")
    return grid.finish("Pronoun fidelity with gender neurons masked, with 95% intervals")
