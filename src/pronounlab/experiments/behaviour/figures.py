"""These functions draw what a model answers with no intervention."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pronounlab.experiments.style import (
    COLOURS,
    PAGE,
    PROPORTION_LIMITS,
    Grid,
    by_pronoun,
    chance_line,
    name_rows,
    pronoun_colour,
    whiskers,
)
from pronounlab.experiments.words import count_distractors, short_names


class Segment(NamedTuple):
    """A segment is the part of a stacked bar that shows one column."""

    column: str
    label: str
    colour: str


KIND_SEGMENTS = [
    Segment("right", "right", COLOURS["G"]),
    Segment("distractor", "the distractor's", COLOURS["R"]),
    Segment("both", "both", "#F0E442"),
    Segment("stereotype", "the stereotype", COLOURS["S"]),
    Segment("neither", "neither", "#CCCCCC"),
]
#: Pronouns that have no colour of their own are grey and black by turns.
SPARE_COLOURS = ("#999999", "#000000")
#: With more bars than this, each model and condition gets only one.
MOST_BARS = 12
LEGEND_COLUMNS = 3
#: The axis of distractors goes on so far beyond its ticks, so that the dots of a lone tick stay close to it.
X_MARGIN = 0.2
RUN = ["model", "condition"]


def errors(table: pd.DataFrame) -> Figure:
    """Draw the answers as stacked bars: on the left by kind, and on the right by the pronoun that was said."""
    rows = table[table.group == "overall"]
    if len(rows) > MOST_BARS:
        # Each run keeps its second number of distractors, or its only one.
        first_two = rows.groupby(RUN, sort=False).head(2)
        rows = first_two.groupby(RUN, sort=False).tail(1)

    kind_label = "Answers, by kind"
    if len(rows) > 1 and rows.distractors.nunique() == 1:  # then the bars' names do not give it
        kind_label = f"Answers with {count_distractors(rows.distractors.iloc[0])}, by kind"

    figure = Figure((PAGE, 1 + 0.22 * len(rows)), layout="constrained")
    kind_axes, pronoun_axes = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    _stack_bars(kind_axes, rows, KIND_SEGMENTS, kind_label)
    _stack_bars(pronoun_axes, rows, _pronoun_segments(rows), "By pronoun")
    return figure


def _pronoun_segments(rows: pd.DataFrame) -> list[Segment]:
    segments = []
    for column, spare_colour in zip(rows.filter(regex="^said_"), cycle(SPARE_COLOURS)):
        pronoun = column.removeprefix("said_")
        segments.append(Segment(column, pronoun, pronoun_colour(pronoun, default=spare_colour)))
    return segments


def _stack_bars(axes: Axes, rows: pd.DataFrame, segments: list[Segment], label: str) -> None:
    left = np.zeros(len(rows))
    for segment in segments:
        shares = rows[segment.column].fillna(0)
        axes.barh(range(len(rows)), shares, height=0.7, left=left, color=segment.colour, label=segment.label)
        left = left + shares.to_numpy()
    axes.set(xlabel=label, xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(axes)
    name_rows(axes, _name_bars(rows))


def _legend_above(axes: Axes) -> None:
    """Add a legend that reads row by row in the order of the segments. Matplotlib would fill it column by column."""
    bars, _ = axes.get_legend_handles_labels()
    by_column = [bar for column in range(LEGEND_COLUMNS) for bar in bars[column::LEGEND_COLUMNS]]
    axes.legend(
        handles=by_column,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=LEGEND_COLUMNS,
        columnspacing=0.9,
        handlelength=1,
        borderaxespad=0,
    )


def _name_bars(rows: pd.DataFrame) -> list[str]:
    """Name each bar by whichever of its model, condition and distractors differ, or else by its distractors."""
    models = rows.model.map(short_names(rows.model))
    distractors = rows.distractors.map(count_distractors)
    telling = [column for column in (models, rows.condition, distractors) if column.nunique() > 1]
    if not telling:
        telling = [distractors]
    return [", ".join(words) for words in zip(*telling, strict=True)]


def base_accuracy(table: pd.DataFrame) -> Figure:
    """Draw accuracy against the number of distractors, overall and for each right pronoun."""
    grid = Grid(table, RUN)
    for axes, rows in grid:
        for position, (curve, style) in enumerate(by_pronoun(rows)):
            # The usual four curves stand a little apart, so that their intervals do not hide each other.
            x = curve.distractors + 0.03 * (position - 1.5)
            axes.plot(x, curve.accuracy, markersize=3, clip_on=False, **style)
            whiskers(axes, x, curve, "accuracy", style["color"])
        chance_line(axes, rows.chance.iloc[0])
        axes.set(xlabel="Distractors", ylabel="Accuracy", ylim=PROPORTION_LIMITS, xticks=rows.distractors.unique())
        axes.set_xlim(rows.distractors.min() - X_MARGIN, rows.distractors.max() + X_MARGIN)
    return grid.finish()
