"""What all figures share: colours, type, and a grid with one panel per model."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pronounlab.tasks.gender.labels import labels_of

# From Okabe and Ito's colour-blind-safe palette.
COLOURS = {
    "G": "#0072B2",
    "R": "#D55E00",
    "S": "#009E73",
    "masculine": "#56B4E9",
    "feminine": "#E69F00",
    "neutral": "#CC79A7",
}
MECHANISMS = {"G": "G (binding)", "R": "R (recency)", "S": "S (stereotype)"}
FURTHER = ("#0072B2", "#D55E00", "#009E73", "#F0E442", "#000000", "#999999")
GREY = "#777777"
PRONOUN_LABELS = {"he": "masculine", "she": "feminine", "they": "neutral"}

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 160,
    "text.parse_math": False,  # a $ in a user's name stays a $
    "pdf.fonttype": 42,
}


class Grid:
    """One panel for each combination of the columns `by`, titled with it."""

    def __init__(self, table: pd.DataFrame, by: Sequence[str], height: float = 3.0, across: str | None = None) -> None:
        """With `across`, each value of that column has a column of panels."""
        self.groups = list(table.groupby(list(by), sort=False))
        if across:
            rest = [index for index, key in enumerate(by) if key != across]
            keys = [(tuple(key[index] for index in rest), key[by.index(across)]) for key, _ in self.groups]
            rows, columns = (list(dict.fromkeys(side)) for side in zip(*keys, strict=True))
            self.shape = len(rows), len(columns)
            self.places = [rows.index(row) * len(columns) + columns.index(column) for row, column in keys]
        else:
            width = min(len(self.groups), 4 if len(self.groups) > 6 else 3 if len(self.groups) != 4 else 2)
            self.shape, self.places = (math.ceil(len(self.groups) / width), width), list(range(len(self.groups)))
        self.figure = Figure((max(3.7 * self.shape[1], 6.2), height * self.shape[0] + 1), layout="constrained")
        conditions = table.get("condition")
        self.hidden = "main" if conditions is not None and set(conditions) == {"main"} else None

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for place, ((model, *rest), rows) in zip(self.places, self.groups, strict=True):
            axes = self.figure.add_subplot(*self.shape, place + 1)
            details = ", ".join(part for part in rest if part and part != self.hidden)
            axes.set_title("\n".join(filter(None, [model.rpartition("/")[2], details])))
            yield axes, rows

    def finish(self, title: str) -> Figure:
        """Add the title, and one legend for all panels."""
        self.figure.suptitle(title, fontweight="bold")
        entries: dict[str, Artist] = {}
        for axes in self.figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        if entries:
            below: Any = "outside lower center"  # missing from matplotlib's own types
            self.figure.legend(entries.values(), entries, loc=below, ncols=3 if self.shape[1] < 3 else 5)
        return self.figure


def whole_ticks(axes: Axes, y: bool = False) -> None:
    for axis in [axes.xaxis, axes.yaxis][: 1 + y]:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def whiskers(axes: Axes, x: Any, rows: pd.DataFrame, name: str, colour: str = "black") -> None:
    """The interval of the column `name`."""
    axes.vlines(x, rows[f"{name}_low"], rows[f"{name}_high"], color=colour, linewidth=1)


def chance_line(axes: Axes, level: float) -> None:
    axes.axhline(level, color=GREY, linestyle=":", linewidth=0.8, label="chance", zorder=0)


def with_setting(table: pd.DataFrame) -> pd.DataFrame:
    """Add the number of distractors in words, where it is not the paper's throughout."""
    words = table.distractors.map(lambda count: f"{count} distractor{'s' * (count != 1)}")
    return table.assign(setting="" if set(table.distractors) == {1} else words)


def side_by_side(cells: pd.Series) -> Iterator[tuple[str, float, float, str]]:
    """For each of a corpus's labels: its name, and its bars' offset, width and colour."""
    labels = labels_of(cells)
    for at, label in enumerate(labels):
        width = 0.82 / len(labels)
        yield label, (at - (len(labels) - 1) / 2) * width, width, COLOURS.get(label, FURTHER[at % len(FURTHER)])
