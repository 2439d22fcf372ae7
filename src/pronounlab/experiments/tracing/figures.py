"""The figures of a task."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import GREY, Grid, head_curve, whole_ticks

COMPONENTS = {
    "residual": "residual stream",
    "attention_output": "attention output",
    "mlp_output": "MLP output",
    "head": "head output",
    "attention_weights": "attention weights",
}
RUN = ["model", "task"]


def task_maps(table: pd.DataFrame) -> Figure:
    return draw_effects(table, RUN)


def task_heads(table: pd.DataFrame) -> Figure:
    return draw_effects(table, RUN)


def draw_effects(table: pd.DataFrame, by: Sequence[str]) -> Figure:
    """Layer by head, or else layer by position, on one scale. At several positions, a layer shows its largest head."""
    unable = np.where(table.get("able", True), "", " (not shown to do the task)")
    table = table.assign(panel=table.component.map(COMPONENTS) + unable, position=table.position.astype(str))
    grid, limit = Grid(table, [*by, "panel"], height=2.3, share=""), table.effect.abs().max() or 1
    for axes, rows in grid:
        by_head = rows["head"].notna().all() and rows.position.nunique() == 1
        column, strongest = "head" if by_head else "position", rows.iloc[rows.effect.abs().argsort()[::-1]]
        effects = strongest.drop_duplicates(["layer", column]).pivot(index="layer", columns=column, values="effect")
        effects = effects.reindex(index=range(rows.layer.max() + 1), columns=rows[column].unique())
        image = axes.imshow(
            effects.to_numpy(float), cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower"
        )
        whole_ticks(axes, y=True)
        if not by_head:
            names = rows.drop_duplicates("position")
            labels = (
                names.token.astype(object).fillna(names.position.str.replace(r"^(\d+)$", r"token \1", regex=True))
                if "token" in names
                else names.position
            )
            axes.set_xticks(range(len(names)), [repr(label.strip() or label)[1:-1] for label in labels], rotation=90)
        axes.set(xlabel="Head" if by_head else "Position", ylabel="Layer")
    grid.colour_bar(image, "Effect towards the\nsource's answer (nats)")
    return grid.finish()


def task_ablation(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN)
    for axes, rows in grid:
        head_curve(axes, rows, "margin")
        axes.set(ylabel="Right answer's lead (nats)")
    return grid.finish()


def task_search(table: pd.DataFrame) -> Figure:
    grid = Grid(table, RUN)
    for axes, rows in grid:
        axes.plot(rows.layer, rows.iia, ".-", color="black", label="subspace")
        axes.fill_between(rows.layer, rows.iia_low, rows.iia_high, color=GREY, alpha=0.2, linewidth=0)
        axes.plot(rows.layer, rows.iia_full, ":", color="black", label="whole vector")
        axes.plot(rows.layer, rows.best_null, "--", color=GREY, label="best null control")
        axes.set(xlabel="Layer", ylabel="Interchange accuracy", ylim=(0, 1.02))
        whole_ticks(axes)
    return grid.finish()
