"""The figures of what a model answers."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pronounlab.experiments.style import (
    COLOURS,
    FURTHER,
    PAGE,
    PRONOUN_LABELS,
    Grid,
    by_pronoun,
    chance_line,
    name_rows,
    whiskers,
)
from pronounlab.experiments.words import count_distractors, short_names

KINDS = {
    "right": ("right", COLOURS["G"]),
    "distractor": ("the distractor's", COLOURS["R"]),
    "both": ("both", "#F0E442"),
    "stereotype": ("the stereotype", COLOURS["S"]),
    "neither": ("neither", "#CCCCCC"),
}
MOST_ROWS = 12  # beyond which each run has one bar


def errors(table: pd.DataFrame) -> Figure:
    rows = table[table.group == "overall"]
    if len(rows) > MOST_ROWS:
        rows = (
            rows.groupby(["model", "condition"], sort=False).head(2).groupby(["model", "condition"], sort=False).tail(1)
        )
    parts = [rows.model.map(short_names(rows.model)), rows.condition, rows.distractors.map(count_distractors)]
    names = [
        ", ".join(own) for own in zip(*([part for part in parts if part.nunique() > 1] or parts[-1:]), strict=True)
    ]
    pronouns = [column.removeprefix("said_") for column in rows.filter(regex="^said_")]
    said = {
        f"said_{name}": (name, COLOURS.get(PRONOUN_LABELS.get(name, ""), FURTHER[-1 - at % 2]))
        for at, name in enumerate(pronouns)
    }
    where = f" with {parts[-1].iloc[0]}" if rows.distractors.nunique() == 1 < len(rows) else ""
    figure = Figure((PAGE, 1 + 0.22 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    for axes, shares, label in zip(panels, (KINDS, said), (f"Answers{where}, by kind", "By pronoun"), strict=True):
        left = np.zeros(len(rows))
        for column, (name, colour) in shares.items():
            axes.barh(range(len(rows)), rows[column].fillna(0), 0.7, left, color=colour, label=name)
            left = left + rows[column].fillna(0).to_numpy()
        axes.set(xlabel=label, xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=0.9, handlelength=1, borderaxespad=0
        )
        name_rows(axes, names)
    return figure


def base_accuracy(table: pd.DataFrame) -> Figure:
    grid = Grid(table, ["model", "condition"])
    for axes, rows in grid:
        for at, (own, style) in enumerate(by_pronoun(rows)):
            x = own.distractors + 0.03 * (at - 1.5)
            axes.plot(x, own.accuracy, markersize=3, **style)
            whiskers(axes, x, own, "accuracy", style["color"])
        chance_line(axes, rows.chance.iloc[0])
        axes.set(xlabel="Distractors", ylabel="Accuracy", ylim=(0, 1.02), xticks=rows.distractors.unique())
    return grid.finish()
