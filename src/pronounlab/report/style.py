"""What all figures share: colours, type, and a grid with one panel per model."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
GREY = "#777777"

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

    def __init__(self, table: pd.DataFrame, by: Sequence[str], height: float = 3.0) -> None:
        self.groups = list(table.groupby(list(by), sort=False))
        columns = min(len(self.groups), 4 if len(self.groups) > 4 else 2)
        self.shape = math.ceil(len(self.groups) / columns), columns
        self.figure = Figure((max(4.0 * columns, 5.5), height * self.shape[0] + 0.6), layout="constrained")
        conditions = table.get("condition")
        self.hidden = "main" if conditions is not None and set(conditions) == {"main"} else None

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for index, ((model, *rest), rows) in enumerate(self.groups, 1):
            axes = self.figure.add_subplot(*self.shape, index)
            details = ", ".join(part for part in rest if part != self.hidden)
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
            self.figure.legend(entries.values(), entries, loc=below, ncols=3)
        return self.figure
