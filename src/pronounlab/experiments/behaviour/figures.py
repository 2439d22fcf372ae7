"""The figures of what a model answers."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import COLOURS, GREY, PRONOUN_LABELS, Grid, chance_line, whiskers
from pronounlab.tasks.pronouns.sets import CASES

OTHER_MARKERS = "s^vD<>pP*h"


def base_accuracy(table: pd.DataFrame) -> Figure:
    grid = Grid(table[~table.group.isin(CASES)], ["model", "condition"], height=2.8)
    for axes, rows in grid:
        for index, (group, own) in enumerate(rows.groupby("group", sort=False)):
            colour = "black" if group == "overall" else COLOURS.get(PRONOUN_LABELS.get(group, ""), GREY)
            x, marker = own.distractors + 0.03 * (index - 1.5), OTHER_MARKERS[index % 10] if colour == GREY else "o"
            axes.plot(x, own.accuracy, marker=marker, markersize=4, color=colour, label=group)
            whiskers(axes, x, own, "accuracy", colour)
        chance_line(axes, rows.chance.iloc[0])
        axes.set(xlabel="Distractors", ylabel="Accuracy", ylim=(0, 1.02), xticks=rows.distractors.unique())
    return grid.finish("Pronoun fidelity with no intervention, with 95% intervals")
