"""The figures of the attention heads."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, head_curve, whiskers, whole_ticks, with_setting

CHANGE = "Change in the pronoun's\nlog-probability"
PANELS = ["model", "condition", "setting", "route"]


def head_scores(table: pd.DataFrame) -> Figure:
    grid, limit = Grid(_by_route(table), PANELS, across="route", share=""), table.delta_logp.abs().max() or 1
    for axes, rows in grid:
        scores = rows.pivot(index="layer", columns="head", values="delta_logp")
        image = axes.imshow(scores, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
        axes.set(xlabel="Head", ylabel="Layer")
        whole_ticks(axes, y=True)
    grid.colour_bar(image, CHANGE)
    return grid.finish()


def head_single(table: pd.DataFrame) -> Figure:
    grid = Grid(_by_route(table), PANELS, height=1.6, across="route")
    for axes, rows in grid:
        axes.bar(rows["rank"], rows.delta_logp, color="#BBBBBB")
        whiskers(axes, rows["rank"], rows, "delta_logp")
        axes.axhline(0, color=GREY, linewidth=0.6)
        top = rows.loc[rows.delta_logp.abs().idxmax()]
        axes.text(1, 0.03, f"largest: head {top['layer']}.{top['head']}", transform=axes.transAxes, ha="right")
        axes.set(xlabel="Rank under patching", ylabel=CHANGE)
        whole_ticks(axes)
    return grid.finish()


def head_ablation(table: pd.DataFrame) -> Figure:
    measures = {"accuracy": "Accuracy", "margin": "Right pronoun's\nlead (nats)"}
    runs = _by_route(table).groupby(PANELS[:-1], sort=False)
    doubled = pd.concat(rows.assign(scale=measure) for _, rows in runs for measure in measures)
    grid = Grid(doubled, [*PANELS, "scale"], height=1.45, across="route")
    for axes, rows in grid:
        head_curve(axes, rows, measure := rows.scale.iloc[0])
        axes.set(ylabel=measures[measure], **{"ylim": (0, 1.02)} if measure == "accuracy" else {})
    return grid.finish()


def _by_route(table: pd.DataFrame) -> pd.DataFrame:
    return with_setting(table).assign(route=table.route + " route")
