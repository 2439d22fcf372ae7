"""The figures of DAS."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.caveats import note_stereotype
from pronounlab.experiments.style import COLOURS, GREY, Grid, chance_line, dots, name_rows, whole_ticks, zero_line
from pronounlab.experiments.words import MECHANISMS
from pronounlab.tasks.pronouns.mechanisms import ISOLATES

RUN = ["model", "condition"]
IIA = "Interchange accuracy"


def iia_by_layer(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN)
    for axes, rows in grid:
        for mechanism, curve in rows.groupby("mechanism"):
            colour, best = COLOURS[mechanism], curve[curve.selected]
            axes.plot(curve.layer, curve.iia, ".-", color=colour, label=MECHANISMS[mechanism])
            axes.plot(best.layer, best.iia, "o", color=colour, markersize=7, fillstyle="none", clip_on=False)
            axes.fill_between(curve.layer, curve.iia_low, curve.iia_high, color=colour, alpha=0.12, linewidth=0)
            axes.plot(curve.layer, curve.best_null, "--", color=colour, linewidth=0.7)
        axes.plot([], [], "--", color=GREY, linewidth=0.7, label="best null control")
        chance_line(axes, rows.chance.iloc[0])
        axes.set(xlabel="Layer", ylabel=IIA if set(rows.search) == {"das"} else f"{IIA},\nwhole vector", ylim=(0, 1.02))
        note_stereotype(axes, rows)
        whole_ticks(axes)
    return grid.finish()


def das_controls(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN, height=0.8 + 0.14 * table.groupby(RUN).size().max(), across="condition", share="x")
    for axes, rows in grid:
        rows = rows.assign(isolated=rows.dataset.map(ISOLATES)).sort_values(["mechanism", "isolated"])
        y = np.arange(len(rows))
        axes.plot(rows.best_null, y, "|", color="black", markersize=7, label="best null control", clip_on=False)
        axes.plot(rows.iia_full, y, "D", color=GREY, mfc="none", label="whole vector", clip_on=False)
        for mechanism in MECHANISMS:
            own = (rows.mechanism == mechanism).to_numpy()
            dots(axes, y[own], rows[own], "iia", color=COLOURS[mechanism])
        axes.plot([], [], "o-", color=GREY, markersize=3.5, label="subspace")
        for place in y[rows.iia.isna()]:
            axes.text(0.03, place, "not testable", va="center", color=GREY)
        others = ", " + rows.isolated.map(MECHANISMS) + " pairs"
        name_rows(axes, rows.mechanism.map(MECHANISMS) + others.where(rows.mechanism != rows.isolated, ""))
        axes.set(xlabel=IIA, xlim=(0, 1))
        note_stereotype(axes, rows)
    return grid.finish()


def transfer_matrix(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN, share="")
    for axes, rows in grid:
        cells = rows.assign(dataset=rows.dataset.map(ISOLATES)).set_index(["rotation", "dataset"])
        iia = cells.iia.unstack()
        image = axes.imshow(iia, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(iia.to_numpy()):
            text = f"{value:.2f}\n({cells.best_null[iia.index[row], iia.columns[column]]:.2f})"
            axes.text(column, row, text, ha="center", va="center", color="white" if value > 0.6 else "black")
        axes.set_xticks(range(iia.shape[1]), iia.columns.map(MECHANISMS), fontsize=6.5)
        axes.set_yticks(range(len(iia)), iia.index.map(MECHANISMS), fontsize=6.5)
        axes.set(xlabel="Pairs", ylabel="Subspace")
        note_stereotype(axes, rows)
    grid.colour_bar(image, IIA)
    return grid.finish()


def overlap(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN, height=1.6, share="x")
    for axes, rows in grid:
        rows = rows.assign(across=rows["first"] != rows["second"]).sort_values("across", kind="stable")
        first, second = (rows[side].map(MECHANISMS) for side in ("first", "second"))
        dots(axes, np.arange(len(rows)), rows, "excess", color="black")
        zero_line(axes)
        name_rows(axes, first + (" and " + second).where(rows.across, ", two seeds"))
        axes.set(xlabel="Dimensions shared\nbeyond chance")
    return grid.finish()
