"""The figures of the repair: what each method gains and costs, and how its gain holds with more distractors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pronounlab.experiments.repair.settings import DECLARED, HELD_OUT, OTHER, UNREPAIRED, UNSEEN, UNSEEN_DISTRACTOR
from pronounlab.experiments.style import FURTHER_COLOURS, GREY, Grid, dots, name_rows, whiskers, zero_line


class Look(NamedTuple):
    """How a method or a test set is named and coloured."""

    label: str
    colour: str


METHODS = {
    UNREPAIRED: Look("unrepaired", "black"),
    "instruction": Look("instruction", GREY),
    "constant": Look("constant offsets", "#CC79A7"),
    "heads": Look("scaled heads", FURTHER_COLOURS[2]),
    "guided": Look("guided adapter", FURTHER_COLOURS[0]),
    "unguided": Look("unguided adapter", FURTHER_COLOURS[1]),
}
#: The figure shows generated text as one more test set.
GENERATED = "generated"
TEST_SETS = {
    HELD_OUT: Look("held-out occupations and templates", "black"),
    OTHER: Look("another set of templates", FURTHER_COLOURS[0]),
    DECLARED: Look("held-out declarations", FURTHER_COLOURS[2]),
    UNSEEN: Look("a pronoun that was not trained", FURTHER_COLOURS[1]),
    UNSEEN_DISTRACTOR: Look("that pronoun as the distractor's", GREY),
    GENERATED: Look("generated text", "#CC79A7"),
}
MEASURES = {"probabilities": "by the options' probabilities", "generated": "in generated text"}

# Marks that belong at one place are set so far apart, or their intervals would hide each other.
TEST_SET_SPACING = 0.13
METHOD_SPACING = 0.04
METHOD_HEIGHT = 0.5  # inches


def repair(gains: pd.DataFrame, costs: pd.DataFrame) -> Figure:
    """Draw a row for each method, with its result on the left and its cost on ordinary text on the right."""
    shown = gains.query("distractors == 1 and group == 'overall'")
    shown = shown.assign(test_set=shown.test_set.mask(shown.measure == GENERATED, GENERATED))
    panels = pd.concat([shown.assign(scale="gain"), costs.assign(scale="cost")])
    height = max(1.9, METHOD_HEIGHT * costs.method.nunique())
    grid = Grid(panels, ["model", "condition", "scale"], height=height, across="scale", common_axis="x", widths=[2, 1])
    for axes, rows in grid:
        methods = rows.method.unique()
        y = np.arange(len(methods))
        if rows.scale.iloc[0] == "cost":
            dots(axes, y, rows, "perplexity_change", color="black")
            zero_line(axes)
            axes.set(xlabel="Change in perplexity")
        else:
            _draw_results(axes, y, rows)
        name_rows(axes, [METHODS[method].label for method in methods])
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    return grid.finish()


def repair_distractors(table: pd.DataFrame) -> Figure:
    """Draw each method's result on the held-out test by the number of distractors, under both measures."""
    shown = table[(table.test_set == HELD_OUT) & (table.group == "overall")]
    shown = shown.assign(measure=shown.measure.map(MEASURES))
    grid = Grid(shown, ["model", "condition", "measure"], across="measure")
    middle = (shown.method.nunique() - 1) / 2
    for axes, rows in grid:
        for number, (method, line) in enumerate(rows.groupby("method", sort=False)):
            look = METHODS[method]
            x = line.distractors + METHOD_SPACING * (number - middle)
            axes.plot(x, line.both, ".-", color=look.colour, label=look.label)
            whiskers(axes, x, line, "both", look.colour)
        axes.set(xlabel="Distractors", ylabel="Right in both orders", ylim=(0, 1.02), xticks=rows.distractors.unique())
    return grid.finish()


def _draw_results(axes: Axes, y: np.ndarray, rows: pd.DataFrame) -> None:
    """Mark in each method's row how often it is right in both orders, on each test set."""
    by_test_set = rows.groupby("test_set", sort=False)
    middle = (len(by_test_set) - 1) / 2
    for number, (test_set, results) in enumerate(by_test_set):
        look = TEST_SETS[test_set]
        offset = TEST_SET_SPACING * (number - middle)
        dots(axes, y + offset, results, "both", color=look.colour, label=look.label)
    axes.set(xlabel="Right in both sentence orders", xlim=(0, 1))
