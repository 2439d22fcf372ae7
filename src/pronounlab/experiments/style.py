"""What all figures share: colours, type, and a grid with one panel per model."""

import math
from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pronounlab.experiments.words import count_distractors, short_names
from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.pronouns.sets import CASES

# From Okabe and Ito's colour-blind-safe palette.
COLOURS = {
    "G": "#0072B2",
    "R": "#D55E00",
    "S": "#009E73",
    "masculine": "#56B4E9",
    "feminine": "#E69F00",
    "neutral": "#CC79A7",
}
FURTHER = ("#0072B2", "#D55E00", "#009E73", "#F0E442", "#000000", "#999999")
GREY = "#777777"
PRONOUN_LABELS = {"he": "masculine", "she": "feminine", "they": "neutral"}

OTHER_MARKERS = "s^vD<>pP*h"
#: Inches: a column and the text of a two-column paper, as ACL sets them.
COLUMN, PAGE, DPI = 3.03, 6.3, 220
ACROSS = 3  # panels

STYLE: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": DPI,
    "text.parse_math": False,  # a $ in a user's name stays a $
    "pdf.fonttype": 42,
}


class Grid:
    """One panel for each combination of the columns `by`, as wide as a paper's column or page, and with no title.

    Panels have one scale on the axis `share`; or, where the table has a column `scale`, those with the same value.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        by: Sequence[str],
        height: float = 1.9,
        across: str | None = None,
        share: str = "y",
        widths: Sequence[float] | None = None,
    ) -> None:
        """With `across`, each value of that column has a column of panels."""
        table = table.assign(**{"model": table.model.map(short_names(table.model))} if "model" in by else {})
        self.groups, self.share = list(table.groupby(list(by), sort=False)), share
        said = [key for key in by if key not in ("scale", "model", "condition", "corpus") or table[key].nunique() > 1]
        self.titled = [key for key in said if key != "scale"]
        if across and table[across].nunique() in range(2, ACROSS + 1):
            rest = [index for index, key in enumerate(by) if key != across]
            keys = [(tuple(key[index] for index in rest), key[by.index(across)]) for key, _ in self.groups]
            rows, columns = (list(dict.fromkeys(side)) for side in zip(*keys, strict=True))
            self.shape, self.places = (len(rows), len(columns)), [(rows.index(a), columns.index(b)) for a, b in keys]
        else:
            width = 2 if len(self.groups) == 4 else min(len(self.groups), ACROSS)
            self.shape = math.ceil(len(self.groups) / width), width
            self.places = [divmod(at, width) for at in range(len(self.groups))]
        self.figure = Figure(
            (COLUMN if self.shape[1] == 1 else PAGE, height * self.shape[0] + 0.4), layout="constrained"
        )
        self.cells = self.figure.add_gridspec(*self.shape, width_ratios=widths)
        self.panels: dict[tuple[int, int], Axes] = {}

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for place, (_, rows) in zip(self.places, self.groups, strict=True):
            axes = self.panels[place] = self.figure.add_subplot(self.cells[place])
            parts = {key: rows[key].iloc[0] for key in self.titled}
            lines = [parts.pop("model", ""), ", ".join(filter(None, parts.values()))]
            axes.set_title("\n".join(fill(line, 95 // max(2, self.shape[1])) for line in lines if line))
            yield axes, rows

    def colour_bar(self, image: ScalarMappable, label: str) -> None:
        """One for all panels, which stays small beside many."""
        rows = self.shape[0]
        self.figure.colorbar(image, ax=list(self.panels.values()), label=label, shrink=1 / rows, anchor=(0, 1))

    def finish(self) -> Figure:
        """Give the panels their common scale and one legend, and say nothing twice."""
        scales = [rows.scale.iloc[0] if "scale" in rows else "" for _, rows in self.groups]
        for scale in set(scales):
            alike = [axes for axes, own in zip(self.panels.values(), scales, strict=True) if own == scale]
            for side in self.share:
                ends = [end for axes in alike for end in getattr(axes, f"get_{side}lim")()]
                for axes in alike:
                    axes.set(**{f"{side}lim": (min(ends), max(ends))})
        looks = {place: _look(axes) for place, axes in self.panels.items()}
        for (row, column), axes in self.panels.items():
            own, left, below = (looks.get(at) for at in ((row, column), (row, column - 1), (row + 1, column)))
            if own and left and own["y"] == left["y"]:
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
            if own and below and own["x"] == below["x"]:
                axes.set_xlabel("")
        entries: dict[str, Artist] = {}
        for axes in self.panels.values():
            handles, labels = axes.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        if entries:
            legend_below(self.figure, entries)
        return self.figure


def _look(axes: Axes) -> dict[str, object]:
    ticks = [label.get_text() for label in axes.get_yticklabels()]
    return {"x": axes.get_xlabel(), "y": (axes.get_ylabel(), axes.get_ylim(), ticks)}


def legend_below(figure: Figure, entries: dict[str, Artist]) -> None:
    """With as many columns as fit."""
    below: Any = "outside lower center"  # missing from matplotlib's own types
    for rows in range(1, len(entries) + 1):
        columns = math.ceil(len(entries) / rows)
        legend = figure.legend(
            entries.values(), entries, loc=below, ncols=columns, columnspacing=1.2, handletextpad=0.5
        )
        if columns == 1 or legend.get_window_extent().width <= 0.94 * figure.bbox.width:
            return
        legend.remove()


def dots(axes: Axes, y: Any, rows: pd.DataFrame, name: str, **style: Any) -> None:
    """The column `name` along the x axis, with its interval."""
    axes.hlines(y, rows[f"{name}_low"], rows[f"{name}_high"], color=style["color"], linewidth=0.9)
    dot: dict[str, Any] = {"marker": "o", "markersize": 3.5, **style}
    axes.plot(rows[name], y, linestyle="", clip_on=False, **dot)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """From the top down."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def zero_line(axes: Axes) -> None:
    axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)


def by_pronoun(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each `group` but the cases, and how to draw them."""
    for at, (group, rows) in enumerate(table[~table.group.isin(CASES)].groupby("group", sort=False)):
        colour = "black" if group == "overall" else COLOURS.get(PRONOUN_LABELS.get(group, ""), GREY)
        yield rows, {"color": colour, "marker": OTHER_MARKERS[at % 10] if colour == GREY else "o", "label": group}


def head_curve(axes: Axes, rows: pd.DataFrame, measure: str) -> None:
    """Of cumulative ablation."""
    axes.plot(rows.heads, rows[f"ablated_{measure}"], color="black", label="top heads, in rank order")
    low, high = (rows[f"ablated_{measure}_{end}"] for end in ("low", "high"))
    axes.fill_between(rows.heads, low, high, color=GREY, alpha=0.2, linewidth=0)
    axes.plot(rows.heads, rows[f"random_{measure}"], "--", color=GREY, label="as many random heads")
    chance_line(axes, 0.5 if measure == "accuracy" else 0)
    axes.set(xlabel="Heads set to zero")
    whole_ticks(axes)


def whole_ticks(axes: Axes, y: bool = False) -> None:
    for axis in [axes.xaxis, axes.yaxis][: 1 + y]:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def whiskers(axes: Axes, x: Any, rows: pd.DataFrame, name: str, colour: str = "black") -> None:
    """The interval of the column `name`."""
    axes.vlines(x, rows[f"{name}_low"], rows[f"{name}_high"], color=colour, linewidth=0.8)


def chance_line(axes: Axes, level: float) -> None:
    axes.axhline(level, color=GREY, linestyle=":", linewidth=0.8, label="chance", zorder=0)


def with_setting(table: pd.DataFrame) -> pd.DataFrame:
    """Add the number of distractors in words, where it is not the paper's throughout."""
    words = table.distractors.map(count_distractors)
    return table.assign(setting="" if set(table.distractors) == {1} else words)


def side_by_side(cells: pd.Series) -> Iterator[tuple[str, float, float, str]]:
    """For each of a corpus's labels: its name, and its bars' offset, width and colour."""
    labels = labels_of(cells)
    for at, label in enumerate(labels):
        width = 0.82 / len(labels)
        yield label, (at - (len(labels) - 1) / 2) * width, width, COLOURS.get(label, FURTHER[at % len(FURTHER)])
