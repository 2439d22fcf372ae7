"""All figures share these colours and type, the grid of panels, and a few ways to draw an estimate."""

import math
from collections.abc import Callable, Iterator, Sequence
from textwrap import fill
from typing import Any, NamedTuple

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
#: These are for whatever has no colour above.
FURTHER_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#F0E442", "#000000", "#999999")
GREY = "#777777"
PRONOUN_LABELS = {"he": "masculine", "she": "feminine", "they": "neutral"}
#: Pronouns with no colour are all grey, and these markers tell them apart.
OTHER_MARKERS = "s^vD<>pP*h"

#: The widths in inches of a column and of the text in a two-column paper, as ACL sets them.
COLUMN = 3.03
PAGE = 6.3
#: So many inches are added to a grid's height for its legend.
LEGEND_HEIGHT = 0.4
DPI = 220
MOST_PANELS_ACROSS = 3
#: The gaps between rows of panels take this fraction of the height, so that no title is read as the label above it.
ROW_GAP = 0.08
#: So many characters of the panels' titles fit across a page.
TITLE_CHARACTERS = 95
#: A legend takes at most this fraction of the figure's width.
WIDEST_LEGEND = 0.94
#: The bars that stand side by side fill this fraction of the space between two ticks.
BAR_GROUP_WIDTH = 0.82
#: The limits of an axis for a proportion leave room for a line at 1.
PROPORTION_LIMITS = (0, 1.02)
#: These columns go into the panels' titles only if they differ between panels.
TITLED_IF_VARYING = ("model", "condition", "corpus")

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
    "pdf.fonttype": 42,  # embeds TrueType fonts, as publishers ask
}

#: A panel's row and column in the grid.
Place = tuple[int, int]


class Grid:
    """A grid is a figure with one panel for each combination of the columns `by`, as wide as a paper's column or page.

    Iterating over it gives each panel's axes with its rows of the table, and `finish` then returns the figure.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        by: Sequence[str],
        height: float | Callable[[pd.DataFrame], float] = 1.9,
        across: str | None = None,
        common_axis: str = "y",
        widths: Sequence[float] | None = None,
        most_across: int = MOST_PANELS_ACROSS,
    ) -> None:
        """Lay out panels that are `height` inches high, in columns with the relative `widths`.

        The height may be a function of a panel's rows. With `across`, each value of that column has a column of panels,
        if there are from two to `most_across`. The panels have the same limits on the `common_axis`, which is "x", "y"
        or "". If the table has a column `scale`, only those panels do that have the same value there.
        """
        if "model" in by:
            table = table.assign(model=table.model.map(short_names(table.model)))
        groups = list(table.groupby(list(by), sort=False))
        self.panel_tables = [rows for _, rows in groups]
        self.common_axis = common_axis
        self.title_columns = _choose_title_columns(table, by)

        if across is not None and 2 <= table[across].nunique() <= most_across:
            self.places = _place_by_value([key for key, _ in groups], by.index(across))
        else:
            self.places = _place_in_reading_order(len(groups), most_across)
        self.n_rows = 1 + max(row for row, _ in self.places)
        self.n_columns = 1 + max(column for _, column in self.places)

        width = COLUMN if self.n_columns == 1 else PAGE
        heights = [0.0] * self.n_rows
        for (row, _), rows in zip(self.places, self.panel_tables, strict=True):
            heights[row] = max(heights[row], height(rows) if callable(height) else height)
        self.figure = Figure((width, sum(heights) + LEGEND_HEIGHT), layout="constrained")
        self.cells = self.figure.add_gridspec(
            self.n_rows, self.n_columns, width_ratios=widths, height_ratios=heights, hspace=ROW_GAP
        )
        self.panels: dict[Place, Axes] = {}

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for place, rows in zip(self.places, self.panel_tables, strict=True):
            axes = self.figure.add_subplot(self.cells[place])
            axes.set_title(self._title(rows))
            self.panels[place] = axes
            yield axes, rows

    def colour_bar(self, image: ScalarMappable, label: str) -> None:
        """Add one colour bar for all panels, which is only as high as their first row."""
        panels = list(self.panels.values())
        self.figure.colorbar(image, ax=panels, label=label, shrink=1 / self.n_rows, anchor=(0, 1))

    def finish(self) -> Figure:
        """Give the panels their common limits and one legend, and drop the labels that a neighbour has too."""
        self._unify_limits()
        self._drop_repeated_labels()
        entries: dict[str, Artist] = {}
        for axes in self.panels.values():
            handles, labels = axes.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        if entries:
            legend_below(self.figure, entries)
        return self.figure

    def _title(self, rows: pd.DataFrame) -> str:
        """Return a panel's title: its model on one line, and all else on the next."""
        values = {column: rows[column].iloc[0] for column in self.title_columns}
        model = values.pop("model", "")
        details = ", ".join(value for value in values.values() if value)
        line_length = TITLE_CHARACTERS // max(2, self.n_columns)  # a lone panel is half a page wide
        return "\n".join(fill(line, line_length) for line in (model, details) if line)

    def _unify_limits(self) -> None:
        by_scale: dict[str, list[Axes]] = {}
        for axes, rows in zip(self.panels.values(), self.panel_tables, strict=True):
            scale = rows.scale.iloc[0] if "scale" in rows else ""
            by_scale.setdefault(scale, []).append(axes)

        for panels in by_scale.values():
            if self.common_axis == "x":
                limits = _spanning([axes.get_xlim() for axes in panels])
                for axes in panels:
                    axes.set_xlim(limits)
            if self.common_axis == "y":
                limits = _spanning([axes.get_ylim() for axes in panels])
                for axes in panels:
                    axes.set_ylim(limits)

    def _drop_repeated_labels(self) -> None:
        """Unlabel a y axis that is like the one to its left, and an x axis that is like the one below it."""
        # All are noted first, so that each is compared with its neighbour as that was.
        y_axes = {place: _describe_y_axis(axes) for place, axes in self.panels.items()}
        x_labels = {place: axes.get_xlabel() for place, axes in self.panels.items()}
        for (row, column), axes in self.panels.items():
            if y_axes[row, column] == y_axes.get((row, column - 1)):
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
            if x_labels[row, column] == x_labels.get((row + 1, column)):
                axes.set_xlabel("")


def _choose_title_columns(table: pd.DataFrame, by: Sequence[str]) -> list[str]:
    columns = []
    for column in by:
        goes_without_saying = column in TITLED_IF_VARYING and table[column].nunique() <= 1
        if column != "scale" and not goes_without_saying:
            columns.append(column)
    return columns


def _place_by_value(keys: Sequence[tuple[Any, ...]], across: int) -> list[Place]:
    """Give each key a column by its value at the position `across`, and a row by its other values."""
    rows: dict[tuple[Any, ...], int] = {}
    columns: dict[Any, int] = {}
    places = []
    for key in keys:
        other_values = key[:across] + key[across + 1 :]
        row = rows.setdefault(other_values, len(rows))
        column = columns.setdefault(key[across], len(columns))
        places.append((row, column))
    return places


def _place_in_reading_order(n_panels: int, most_across: int) -> list[Place]:
    n_columns = 2 if n_panels == 4 else most_across  # four make a square
    return [divmod(panel, n_columns) for panel in range(n_panels)]


def _spanning(limits: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return the ascending limits that hold all of these."""
    return min(map(min, limits)), max(map(max, limits))


def _describe_y_axis(axes: Axes) -> tuple[object, ...]:
    tick_labels = [label.get_text() for label in axes.get_yticklabels()]
    return axes.get_ylabel(), axes.get_ylim(), tick_labels


def legend_below(figure: Figure, entries: dict[str, Artist]) -> None:
    """Put a legend of these labelled artists under the figure, in as few rows as fit."""
    below: Any = "outside lower center"  # missing from matplotlib's own types
    for n_rows in range(1, len(entries) + 1):
        n_columns = math.ceil(len(entries) / n_rows)
        legend = figure.legend(
            entries.values(), entries, loc=below, ncols=n_columns, columnspacing=1.2, handletextpad=0.5
        )
        if n_columns == 1 or legend.get_window_extent().width <= WIDEST_LEGEND * figure.bbox.width:
            return
        legend.remove()


def settle_layout(figure: Figure) -> None:
    """Lay out a finished figure for good. Matplotlib would do so anew for each file, which takes half of its time."""
    engine = figure.get_layout_engine()
    if engine is not None:
        figure.set_dpi(DPI)  # the extents of texts depend a little on it
        engine.execute(figure)
        figure.set_layout_engine(None)


def dots(axes: Axes, y: Any, rows: pd.DataFrame, name: str, **style: Any) -> None:
    """Draw the column `name` along the x axis, as a dot at each `y` with a line for its interval."""
    axes.hlines(y, rows[f"{name}_low"], rows[f"{name}_high"], color=style["color"], linewidth=0.9)
    dot_style: dict[str, Any] = {"marker": "o", "markersize": 3.5, **style}
    axes.plot(rows[name], y, linestyle="", clip_on=False, **dot_style)


def whiskers(axes: Axes, x: Any, rows: pd.DataFrame, name: str, colour: str = "black") -> None:
    """Draw the interval of the column `name` as an upright line at each `x`."""
    axes.vlines(x, rows[f"{name}_low"], rows[f"{name}_high"], color=colour, linewidth=0.8)


def head_curve(axes: Axes, rows: pd.DataFrame, measure: str) -> None:
    """Draw a `measure` as more and more of the top heads are zeroed, beside the same for random heads."""
    ablated = f"ablated_{measure}"
    axes.plot(rows.heads, rows[ablated], color="black", label="top heads, in rank order")
    axes.fill_between(rows.heads, rows[f"{ablated}_low"], rows[f"{ablated}_high"], color=GREY, alpha=0.2, linewidth=0)
    axes.plot(rows.heads, rows[f"random_{measure}"], "--", color=GREY, label="as many random heads")
    chance_line(axes, 0.5 if measure == "accuracy" else 0)
    axes.set(xlabel="Heads set to zero")
    whole_ticks(axes)


def zero_line(axes: Axes) -> None:
    """Draw an upright line at x = 0."""
    axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)


def chance_line(axes: Axes, level: float) -> None:
    """Draw a dotted line at y = `level`."""
    axes.axhline(level, color=GREY, linestyle=":", linewidth=0.8, label="chance", zorder=0)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the positions 0, 1, ... of the y axis, from the top down."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def whole_ticks(axes: Axes, y: bool = False) -> None:
    """Put the x axis's ticks on whole numbers only, and with `y` those of the y axis too."""
    chosen = [axes.xaxis, axes.yaxis] if y else [axes.xaxis]
    for axis in chosen:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def pronoun_colour(pronoun: str, default: str) -> str:
    """Return the colour of he, she or they, and the `default` for any other pronoun."""
    if pronoun in PRONOUN_LABELS:
        return COLOURS[PRONOUN_LABELS[pronoun]]
    return default


def by_pronoun(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Yield the rows of each `group` that is not a case, with the colour, marker and label to draw them with."""
    without_cases = table[~table.group.isin(CASES)]
    for position, (group, rows) in enumerate(without_cases.groupby("group", sort=False)):
        colour = "black" if group == "overall" else pronoun_colour(group, default=GREY)
        marker = OTHER_MARKERS[position % len(OTHER_MARKERS)] if colour == GREY else "o"
        yield rows, {"color": colour, "marker": marker, "label": group}


def with_setting(table: pd.DataFrame) -> pd.DataFrame:
    """Add the number of distractors in words as `setting`, which is empty if all rows have the paper's one."""
    if set(table.distractors) == {1}:
        return table.assign(setting="")
    return table.assign(setting=table.distractors.map(count_distractors))


class Bars(NamedTuple):
    """This says how one label's bars are drawn, beside those of the other labels."""

    label: str
    offset: float  # from the tick
    width: float
    colour: str


def side_by_side(cells: pd.Series) -> Iterator[Bars]:
    """Yield the bars of each of a corpus's labels that occur in the `cells`, so that they centre on their tick."""
    labels = labels_of(cells)
    middle = (len(labels) - 1) / 2
    for position, label in enumerate(labels):
        width = BAR_GROUP_WIDTH / len(labels)
        colour = COLOURS.get(label, FURTHER_COLOURS[position % len(FURTHER_COLOURS)])
        yield Bars(label, offset=(position - middle) * width, width=width, colour=colour)
