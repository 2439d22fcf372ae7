"""The figures of the attention heads."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, chance_line, whole_ticks, with_setting


def head_scores(table: pd.DataFrame) -> Figure:
    grid = Grid(with_setting(table), ["model", "condition", "setting", "route"], height=3.3, across="route")
    for axes, rows in grid:
        scores = rows.pivot(index="layer", columns="head", values="delta_logp")
        limit = rows.delta_logp.abs().max() or 1
        image = axes.imshow(scores, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
        axes.set(xlabel="Head", ylabel="Layer")
        whole_ticks(axes, y=True)
        grid.figure.colorbar(image, label="Change in log P(pronoun)")
    return grid.finish("Patching one head from the clean run into the corrupt one")


def head_ablation(table: pd.DataFrame) -> Figure:
    measures = {"accuracy": "Accuracy on g", "margin": "log P(g) - log P(r)"}
    runs = with_setting(table).groupby(["model", "condition", "setting"], sort=False)
    doubled = pd.concat(rows.assign(measure=measure) for _, rows in runs for measure in measures)
    grid = Grid(doubled, ["model", "condition", "setting", "route", "measure"], height=2.4, across="route")
    for axes, rows in grid:
        measure = rows.measure.iloc[0]
        axes.plot(rows.heads, rows[f"ablated_{measure}"], color="black", label="top heads, in rank order")
        low, high = (rows[f"ablated_{measure}_{end}"] for end in ("low", "high"))
        axes.fill_between(rows.heads, low, high, color=GREY, alpha=0.2, linewidth=0, label="95% interval")
        axes.plot(rows.heads, rows[f"random_{measure}"], "--", color=GREY, label="as many random heads")
        chance_line(axes, 0.5 if measure == "accuracy" else 0)
        axes.set(xlabel="Heads ablated", ylabel=measures[measure])
        if measure == "accuracy":
            axes.set_ylim(0, 1.02)
        whole_ticks(axes)
    return grid.finish("Cumulative head ablation on the test rows")
