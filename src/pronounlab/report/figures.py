"""The figures. Each is drawn from one final table."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pronounlab.language.genders import GENDERS
from pronounlab.report.style import COLOURS, GREY, MECHANISMS, Grid
from pronounlab.settings.pairs import ISOLATES

NEARLY_CONSTANT = 0.9


def iia_by_layer(table: pd.DataFrame) -> Figure:
    grid = Grid(table, ["model", "condition"], height=3.3)
    for axes, rows in grid:
        trained = set(rows.search) == {"das"}
        for mechanism, curve in rows.groupby("mechanism"):
            colour, best = COLOURS[mechanism], curve[curve.selected]
            axes.plot(curve.layer, curve.iia, ".-", color=colour, label=MECHANISMS[mechanism])
            axes.plot(best.layer, best.iia, "o", color=colour, markersize=10, fillstyle="none", clip_on=False)
            if trained:
                axes.fill_between(curve.layer, curve.iia_low, curve.iia_high, color=colour, alpha=0.12, linewidth=0)
                axes.plot(curve.layer, curve.iia_none, ":", color=colour)
        axes.plot([], [], "o", color=GREY, markersize=10, fillstyle="none", label="selected layer")
        if trained:
            axes.plot([], [], ":", color=GREY, label="no intervention")
            axes.fill_between([], [], color=GREY, alpha=0.2, linewidth=0, label="95% interval")
        ylabel = "IIA on validation occupations" if trained else "IIA of the whole vector"
        axes.set(xlabel="Layer" + _stereotype_note(rows), ylabel=ylabel, ylim=(0, 1.02))
        _whole_ticks(axes)
    return grid.finish("Interchange intervention accuracy by layer")


def transfer_matrix(table: pd.DataFrame) -> Figure:
    grid = Grid(table, ["model", "condition"], height=3.3)
    for axes, rows in grid:
        iia = rows.pivot(index="rotation", columns="dataset", values="iia")
        image = axes.imshow(iia, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(iia.to_numpy()):
            axes.text(
                column,
                row,
                f"{value:.2f}",
                ha="center",
                va="center",
                color="white" if value > 0.6 else "black",
            )
        none, layers = rows.groupby("dataset").iia_none.first(), rows.groupby("rotation").layer.first()
        axes.set_xticks(range(3), [f"{name}: {ISOLATES[name]}\n({none[name]:.2f})" for name in iia.columns])
        axes.set_yticks(range(3), [f"{name}, layer {layers[name]}" for name in iia.index])
        xlabel = "Dataset: its label (IIA with no intervention)" + _stereotype_note(rows)
        axes.set(xlabel=xlabel, ylabel="Frozen rotation")
        grid.figure.colorbar(image, label="IIA on test occupations")
    return grid.finish("Cross-mechanism transfer")


def head_scores(table: pd.DataFrame) -> Figure:
    grid = Grid(table, ["model", "condition", "route"], height=3.8)
    for axes, rows in grid:
        scores = rows.pivot(index="layer", columns="head", values="delta_logp")
        limit = rows.delta_logp.abs().max() or 1
        image = axes.imshow(scores, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
        axes.set(xlabel="Head", ylabel="Layer")
        _whole_ticks(axes, y=True)
        grid.figure.colorbar(image, label="Change in log P(pronoun)")
    return grid.finish("Patching one head from the clean run into the corrupt one")


def head_ablation(table: pd.DataFrame) -> Figure:
    measures = {"accuracy": "Accuracy: g beats r", "margin": "log P(g) - log P(r)"}
    runs = table.groupby(["model", "condition", "route"], sort=False)
    doubled = pd.concat(rows.assign(measure=measure) for _, rows in runs for measure in measures)
    grid = Grid(doubled, ["model", "condition", "route", "measure"], height=2.6)
    for axes, rows in grid:
        measure = rows.measure.iloc[0]
        axes.plot(rows.heads, rows[f"ablated_{measure}"], color="black", label="top heads, in rank order")
        axes.plot(rows.heads, rows[f"random_{measure}"], "--", color=GREY, label="as many random heads")
        axes.axhline(0.5 if measure == "accuracy" else 0, color=GREY, linestyle=":", linewidth=0.8, label="chance")
        axes.set(xlabel="Heads ablated", ylabel=measures[measure])
        if measure == "accuracy":
            axes.set_ylim(0, 1.02)
        _whole_ticks(axes)
    return grid.finish("Cumulative head ablation on the test rows")


def neurons_per_layer(table: pd.DataFrame) -> Figure:
    # Random neurons have the counts of `exclusivity` by construction.
    informative = table[table.method != "random"]
    runs = (informative if len(informative) else table).groupby(["model", "corpus", "method"], sort=False)
    panels = [
        rows.assign(stage=stage, neurons=rows[column])
        for _, rows in runs
        for stage, column in {"selected": "selected", "before the caps": "before_caps"}.items()
        if column == "selected" or (rows.before_caps > rows.selected).any()
    ]
    grid = Grid(pd.concat(panels), ["model", "corpus", "method", "stage"])
    for axes, rows in grid:
        for offset, gender in enumerate(GENDERS, -1):
            own = rows[rows.gender == gender]
            axes.bar(own.layer + offset * 0.28, own.neurons, 0.28, color=COLOURS[gender], label=gender)
        axes.set(xlabel="Layer", ylabel="Neurons", ylim=(0, None))
        _whole_ticks(axes, y=True)
    return grid.finish("Gender neurons per layer")


def _whole_ticks(axes: Axes, y: bool = False) -> None:
    for axis in [axes.xaxis, axes.yaxis][: 1 + y]:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _stereotype_note(rows: pd.DataFrame) -> str:
    share = rows.stereotype_share.iloc[0]
    return f"\nS is nearly constant: one pronoun for {share:.0%}" if share >= NEARLY_CONSTANT else ""


FIGURES: dict[str, Callable[[pd.DataFrame], Figure]] = {
    draw.__name__: draw for draw in (iia_by_layer, transfer_matrix, head_scores, head_ablation, neurons_per_layer)
}
