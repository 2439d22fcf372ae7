"""The figures of what a model answers."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.language.genders import GENDERS
from pronounlab.language.pronouns import CASES
from pronounlab.report.style import (
    COLOURS,
    GREY,
    PRONOUN_LABELS,
    Grid,
    chance_line,
    stereotype_note,
    whiskers,
    with_setting,
)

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
