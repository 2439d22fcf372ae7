"""These functions draw the subspaces' figures, with a panel for each model and condition."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from pronounlab.experiments.caveats import note_stereotype
from pronounlab.experiments.style import (
    COLOURS,
    GREY,
    PROPORTION_LIMITS,
    Grid,
    chance_line,
    dots,
    name_rows,
    whole_ticks,
    zero_line,
)
from pronounlab.experiments.words import MECHANISM_WORDS
from pronounlab.tasks.pronouns.mechanisms import ISOLATES

PANELS = ["model", "condition"]
IIA_LABEL = "Interchange accuracy"
#: Above this IIA a cell of the transfer matrix is so dark that its text is white.
DARK_CELL = 0.6
#: The marker and the legend's words for each look-alike's column.
LOOK_ALIKE_MARKS = {
    "iia_word": ("s", "the word"),
    "iia_answer": ("x", "the answer"),
    "iia_other_mechanism": ("^", "other mechanism"),
}
#: Those marks stand so many points below their row, since they matter most where the subspace's dot would hide them.
BELOW_ROW = 5.5


def iia_by_layer(table: pd.DataFrame) -> Figure:
    """Draw each mechanism's IIA over the layers (Figure 2), from the table `layer_search`."""
    grid = Grid(table, PANELS)
    for axes, rows in grid:
        for mechanism, curve in rows.groupby("mechanism"):
            _draw_search_curve(axes, mechanism, curve)
        # An empty line gives the legend one entry for all the dashed ones.
        axes.plot([], [], "--", color=GREY, linewidth=0.7, label="best null control")
        chance_line(axes, rows.chance.iloc[0])
        label = IIA_LABEL if set(rows.search) == {"das"} else f"{IIA_LABEL},\nwhole vector"
        axes.set(xlabel="Layer", ylabel=label, ylim=PROPORTION_LIMITS)
        note_stereotype(axes, rows)
        whole_ticks(axes)
    return grid.finish()


def _draw_search_curve(axes: Axes, mechanism: str, curve: pd.DataFrame) -> None:
    """Draw the IIA, a ring at the selected layer, the interval, and the best null control."""
    colour = COLOURS[mechanism]
    selected = curve[curve.selected]
    axes.plot(curve.layer, curve.iia, ".-", color=colour, label=MECHANISM_WORDS[mechanism])
    axes.plot(selected.layer, selected.iia, "o", color=colour, markersize=7, fillstyle="none", clip_on=False)
    axes.fill_between(curve.layer, curve.iia_low, curve.iia_high, color=colour, alpha=0.12, linewidth=0)
    axes.plot(curve.layer, curve.best_null, "--", color=colour, linewidth=0.7)


def das_controls(table: pd.DataFrame) -> Figure:
    """Draw each subspace's IIA beside those of its controls, and name its kind, from the table `das`."""
    table = table.copy()  # pandas warns of a table with so many columns, until a copy has joined them
    # The rows' long names leave no room for a third panel across.
    grid = Grid(table, PANELS, lambda rows: 0.6 + 0.31 * len(rows), across="condition", common_axis="x", most_across=2)
    for axes, rows in grid:
        rows = rows.assign(isolated=rows.dataset.map(ISOLATES))
        rows = rows.sort_values(["mechanism", "isolated"])
        y = np.arange(len(rows))

        axes.plot(rows.best_null, y, "|", color="black", markersize=7, label="best null control", clip_on=False)
        axes.plot(rows.iia_full, y, "D", color=GREY, mfc="none", label="whole vector", clip_on=False)
        _mark_look_alikes(axes, y, rows)
        for mechanism in MECHANISM_WORDS:
            is_mechanism = (rows.mechanism == mechanism).to_numpy()
            dots(axes, y[is_mechanism], rows[is_mechanism], "iia", color=COLOURS[mechanism])
        # An empty line gives the legend one entry for the dots of all colours.
        axes.plot([], [], "o-", color=GREY, markersize=3.5, label="subspace")
        for untested_y in y[rows.iia.isna()]:
            axes.text(0.03, untested_y, "not testable", va="center", color=GREY)

        name_rows(axes, _name_subspaces(rows))
        axes.set(xlabel=IIA_LABEL, xlim=(0, 1))
        note_stereotype(axes, rows)
    return grid.finish()


def _mark_look_alikes(axes: Axes, y: np.ndarray, rows: pd.DataFrame) -> None:
    below = offset_copy(axes.transData, axes.figure.figure, y=-BELOW_ROW, units="points")
    for column, (marker, label) in LOOK_ALIKE_MARKS.items():
        if column in rows and rows[column].notna().any():  # an earlier release has none
            axes.plot(
                rows[column], y, marker, color="black", mfc="none", mew=0.6, label=label, transform=below, clip_on=False
            )


def _name_subspaces(rows: pd.DataFrame) -> pd.Series:
    """Name each row by its mechanism, by its pairs if the panel has those of other mechanisms too, and by its kind."""
    names = rows.mechanism.map(MECHANISM_WORDS)
    if (rows.mechanism != rows.isolated).any():
        names = names + " on " + rows.isolated.map(MECHANISM_WORDS) + " pairs"
    kinds = rows.reindex(columns=["kind"]).kind.fillna("")
    return names + [f"\n({kind})" if kind else "" for kind in kinds]


def transfer_matrix(table: pd.DataFrame) -> Figure:
    """Draw the IIA of each frozen subspace on each mechanism's pairs (Table 4), as a heat map."""
    grid = Grid(table, PANELS, common_axis="")
    for axes, rows in grid:
        cells = rows.assign(dataset=rows.dataset.map(ISOLATES)).set_index(["rotation", "dataset"])
        iia = cells.iia.unstack()  # [rotations, datasets]
        image = axes.imshow(iia, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(iia.to_numpy()):
            best_null = cells.best_null[iia.index[row], iia.columns[column]]
            text = f"{value:.2f}\n({best_null:.2f})"
            colour = "white" if value > DARK_CELL else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(iia.columns)), iia.columns.map(MECHANISM_WORDS), fontsize=6.5)
        axes.set_yticks(range(len(iia.index)), iia.index.map(MECHANISM_WORDS), fontsize=6.5)
        axes.set(xlabel="Pairs", ylabel="Subspace")
        note_stereotype(axes, rows)
    grid.colour_bar(image, IIA_LABEL)
    return grid.finish()


def overlap(table: pd.DataFrame) -> Figure:
    """Draw the dimensions shared beyond chance: first by two seeds of a mechanism, and then by two mechanisms."""
    grid = Grid(table, PANELS, height=1.6, common_axis="x")
    for axes, rows in grid:
        rows = rows.assign(two_mechanisms=rows["first"] != rows["second"])
        rows = rows.sort_values("two_mechanisms", kind="stable")
        dots(axes, np.arange(len(rows)), rows, "excess", color="black")
        zero_line(axes)

        first = rows["first"].map(MECHANISM_WORDS)
        and_second = " and " + rows["second"].map(MECHANISM_WORDS)
        name_rows(axes, first + and_second.where(rows.two_mechanisms, ", two seeds"))
        axes.set(xlabel="Dimensions shared\nbeyond chance")
    return grid.finish()
