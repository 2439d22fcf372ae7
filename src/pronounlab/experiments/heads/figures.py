"""These functions draw the attention heads' figures, with a column of panels for each route."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, PROPORTION_LIMITS, Grid, head_curve, whiskers, whole_ticks, with_setting

CHANGE_LABEL = "Change in the pronoun's\nlog-probability"
MEASURE_LABELS = {"accuracy": "Accuracy", "margin": "Right pronoun's\nlead (nats)"}
RUN = ["model", "condition", "setting"]
PANELS = [*RUN, "route"]


def head_scores(table: pd.DataFrame) -> Figure:
    """Draw every head's score under patching, as a heat map of layers by heads."""
    limit = table.delta_logp.abs().max()
    if limit == 0:  # a colour scale needs a range
        limit = 1
    grid = Grid(_with_titles(table), PANELS, across="route", common_axis="")
    for axes, rows in grid:
        scores = rows.pivot(index="layer", columns="head", values="delta_logp")
        image = axes.imshow(scores, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
        axes.set(xlabel="Head", ylabel="Layer")
        whole_ticks(axes, y=True)
    grid.colour_bar(image, CHANGE_LABEL)
    return grid.finish()


def head_single(table: pd.DataFrame) -> Figure:
    """Draw a bar for the effect of zeroing each top head alone, and name the head with the largest."""
    grid = Grid(_with_titles(table), PANELS, height=1.7, across="route")
    for axes, rows in grid:
        axes.bar(rows["rank"], rows.delta_logp, color="#BBBBBB")
        whiskers(axes, rows["rank"], rows, "delta_logp")
        axes.axhline(0, color=GREY, linewidth=0.6)
        largest = rows.loc[rows.delta_logp.abs().idxmax()]
        axes.set_title(f"{axes.get_title()}\n(largest: head {largest['layer']}.{largest['head']})")
        axes.set(xlabel="Rank under patching", ylabel=CHANGE_LABEL)
        whole_ticks(axes)
    return grid.finish()


def head_ablation(table: pd.DataFrame) -> Figure:
    """Draw the curves of cumulative ablation. Each run has a row of panels for accuracy, and one for the margin."""
    panel_rows = []
    for _, rows in _with_titles(table).groupby(RUN, sort=False):
        panel_rows += [rows.assign(scale=measure) for measure in MEASURE_LABELS]

    grid = Grid(pd.concat(panel_rows), [*PANELS, "scale"], height=1.45, across="route")
    for axes, rows in grid:
        measure = rows.scale.iloc[0]
        head_curve(axes, rows, measure)
        axes.set(ylabel=MEASURE_LABELS[measure])
        if measure == "accuracy":
            axes.set(ylim=PROPORTION_LIMITS)
    return grid.finish()


def _with_titles(table: pd.DataFrame) -> pd.DataFrame:
    """Word the setting and the route as the panels' titles have them."""
    return with_setting(table).assign(route=table.route + " route")
