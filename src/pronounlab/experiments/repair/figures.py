"""The figures of the repair."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.repair.settings import HELD_OUT, OTHER, UNREPAIRED, UNSEEN
from pronounlab.experiments.style import FURTHER, GREY, Grid, dots, name_rows, whiskers, zero_line

RUN = ["model", "condition"]
METHODS = {
    UNREPAIRED: ("unrepaired", "black"),
    "instruction": ("instruction", GREY),
    "constant": ("constant offsets", "#CC79A7"),
    "heads": ("scaled heads", FURTHER[2]),
    "guided": ("guided adapter", FURTHER[0]),
    "unguided": ("unguided adapter", FURTHER[1]),
}
SETS = {
    HELD_OUT: ("held-out occupations and templates", "black"),
    OTHER: ("another set of templates", FURTHER[0]),
    UNSEEN: ("pronouns that were not trained", FURTHER[1]),
}


def repair(gains: pd.DataFrame, costs: pd.DataFrame) -> Figure:
    shown = gains.query("distractors == 1 and measure == 'probabilities' and group == 'overall'")
    panels = pd.concat([shown.assign(scale="gain"), costs.assign(scale="cost")])
    grid = Grid(panels, [*RUN, "scale"], height=1.9, across="scale", share="x", widths=[2, 1])
    for axes, rows in grid:
        y = np.arange(len(METHODS))
        if rows.scale.iloc[0] == "cost":
            dots(axes, y, rows, "perplexity_change", color="black")
            zero_line(axes)
            axes.set(xlabel="Change in perplexity")
        else:
            for at, (name, own) in enumerate(sets := rows.groupby("test_set", sort=False)):
                dots(axes, y + 0.24 * (at - (len(sets) - 1) / 2), own, "both", color=SETS[name][1], label=SETS[name][0])
            axes.set(xlabel="Right in both sentence orders", xlim=(0, 1))
        name_rows(axes, [label for label, _ in METHODS.values()])
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return grid.finish()


def repair_distractors(table: pd.DataFrame) -> Figure:
    shown = table[(table.test_set == HELD_OUT) & (table.group == "overall")]
    words = shown.measure.map({"probabilities": "by the options' probabilities", "generated": "in generated text"})
    grid = Grid(shown.assign(measure=words), [*RUN, "measure"], across="measure")
    for axes, rows in grid:
        for at, (method, own) in enumerate(rows.groupby("method", sort=False)):
            x, (label, colour) = own.distractors + 0.04 * (at - 2.5), METHODS[method]
            axes.plot(x, own.both, ".-", color=colour, label=label)
            whiskers(axes, x, own, "both", colour)
        axes.set(xlabel="Distractors", ylabel="Right in both orders", ylim=(0, 1.02), xticks=rows.distractors.unique())
    return grid.finish()
