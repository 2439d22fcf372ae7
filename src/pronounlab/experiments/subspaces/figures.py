"""The figures of DAS."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.caveats import stereotype_note
from pronounlab.experiments.style import COLOURS, GREY, MECHANISMS, Grid, chance_line, whiskers, whole_ticks
from pronounlab.tasks.pronouns.mechanisms import ISOLATES

#: Each control's marker, and its name in a legend.
CONTROLS = {
    "none": ("o", "no intervention"),
    "majority": ("s", "commonest label"),
    "random": ("D", "random subspace"),
    "other_source": ("v", "other source"),
    "permuted": ("X", "permuted labels (no null)"),
    "full": ("^", "whole vector (no null)"),
}
RUN = ["model", "condition"]


def iia_by_layer(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN, height=3.1)
    for axes, rows in grid:
        for mechanism, curve in rows.groupby("mechanism"):
            colour, best = COLOURS[mechanism], curve[curve.selected]
            axes.plot(curve.layer, curve.iia, ".-", color=colour, label=MECHANISMS[mechanism])
            axes.plot(best.layer, best.iia, "o", color=colour, markersize=10, fillstyle="none", clip_on=False)
            axes.fill_between(curve.layer, curve.iia_low, curve.iia_high, color=colour, alpha=0.12, linewidth=0)
            axes.plot(curve.layer, curve.best_null, "x--", color=colour, linewidth=0.8, markersize=4)
        axes.plot([], [], "o", color=GREY, markersize=10, fillstyle="none", label="selected layer")
        axes.plot([], [], "x--", color=GREY, linewidth=0.8, markersize=4, label="best null control")
        axes.fill_between([], [], color=GREY, alpha=0.2, linewidth=0, label="95% interval")
        chance_line(axes, rows.chance.iloc[0])
        ylabel = "IIA on validation occupations" if set(rows.search) == {"das"} else "IIA of the whole vector"
        axes.set(xlabel="Layer" + stereotype_note(rows), ylabel=ylabel, ylim=(0, 1.02))
        whole_ticks(axes)
    return grid.finish("Interchange intervention accuracy by layer")


def das_controls(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN, height=3.3)
    for axes, rows in grid:
        rows = rows.sort_values(["dataset", "mechanism"])
        x = np.arange(len(rows))
        for mechanism, label in MECHANISMS.items():
            own = (rows.mechanism == mechanism).to_numpy()
            axes.bar(x[own], rows.iia[own], 0.85, color=COLOURS[mechanism], alpha=0.6, label=label)
        whiskers(axes, x - 0.33, rows, "iia")
        for offset, (name, (marker, label)) in enumerate(CONTROLS.items()):
            place, face = x - 0.17 + 0.1 * offset, "white" if name == "full" else "black"
            axes.plot(place, rows[f"iia_{name}"], marker, ms=4.5, color="black", mfc=face, label=label, clip_on=False)
        for place in x[rows.iia.isna()]:
            axes.text(place, 0.03, "not testable", rotation=90, ha="center", va="bottom", color=GREY)
        chance_line(axes, rows.chance.max())
        axes.set_xticks(x, rows.mechanism + "\n" + rows.dataset)
        xlabel = "Mechanism, over its dataset" + stereotype_note(rows)
        axes.set(xlabel=xlabel, ylabel="IIA on test occupations", ylim=(0, 1.02), xlim=(-0.6, len(rows) - 0.4))
    return grid.finish("Trained rotations, with 95% intervals, beside their controls")


def transfer_matrix(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN, height=3.3)
    for axes, rows in grid:
        cells = rows.set_index(["rotation", "dataset"])
        iia = cells.iia.unstack()
        image = axes.imshow(iia, cmap="Greys", vmin=0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(iia.to_numpy()):
            cell, colour = cells.loc[iia.index[row], iia.columns[column]], "white" if value > 0.55 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="bottom", color=colour, fontweight="bold")
            details = f"{cell.iia_low:.2f} to {cell.iia_high:.2f}\nbest null {cell.best_null:.2f}"
            axes.text(column, row + 0.04, details, ha="center", va="top", color=colour, fontsize=6.5)
        layers = rows.groupby("rotation").layer.first()
        axes.set_xticks(range(iia.shape[1]), [f"{name} ({ISOLATES[name]})" for name in iia.columns])
        axes.set_yticks(range(len(iia)), [f"{name}\nlayer {layers[name]}" for name in iia.index])
        axes.set(xlabel="Dataset (whose label is scored)" + stereotype_note(rows), ylabel="Frozen rotation")
        grid.figure.colorbar(image, label="IIA on test occupations")
    return grid.finish("Cross-mechanism transfer")


def overlap(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN)
    for axes, rows in grid:
        rows = rows.assign(across=rows["first"] != rows["second"]).sort_values("across", kind="stable")
        x, colours = np.arange(len(rows)), rows["first"].map(COLOURS).mask(rows.across, GREY)
        axes.bar(x, rows.excess, 0.7, color=colours)
        whiskers(axes, x, rows, "excess")
        chance_line(axes, 0)
        axes.set_xticks(x, rows["first"] + ("\nand " + rows["second"]).where(rows.across, "\nseeds"))
        axes.set(xlabel=f"Subspaces at layer {rows.layer.iloc[0]}", ylabel="Dimensions shared beyond chance")
    return grid.finish("Overlap of the subspaces, with 95% intervals")
