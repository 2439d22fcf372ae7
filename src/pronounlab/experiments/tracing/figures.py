"""The figures of a task. Each function named `task_…` draws the table of that name."""

from collections.abc import Sequence
from itertools import cycle
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pronounlab.experiments.style import FURTHER_COLOURS, GREY, Grid, head_curve, whole_ticks
from pronounlab.experiments.tracing.attention_figure import draw_attention
from pronounlab.experiments.tracing.circuit_figure import draw_circuits
from pronounlab.experiments.words import short_names
from pronounlab.methods.circuit_search import Circuit
from pronounlab.methods.sites import LAST

COMPONENT_TITLES = {
    "residual": "residual stream",
    "attention_output": "attention output",
    "mlp_output": "MLP output",
    "head": "head output",
    "attention_weights": "attention weights",
    "query": "head query",
    "key": "head key",
    "value": "head value",
}
#: A lone heat map leaves room for so many characters in a line of its title, beside its colour bar.
LONE_TITLE_CHARACTERS = 38
#: Each model has a panel for each task.
PANEL_KEYS = ["model", "task"]


def task_maps(table: pd.DataFrame) -> Figure:
    return draw_effects(table, PANEL_KEYS)


def task_heads(table: pd.DataFrame) -> Figure:
    return draw_effects(table, PANEL_KEYS)


def task_paths(table: pd.DataFrame) -> Figure:
    """Draw a map of the senders for each target, and for each position at which it is reached."""
    targets = table.to.where(table.position == LAST, table.to + " at " + table.position)
    return draw_effects(table.assign(to=targets), PANEL_KEYS)


def task_attention(table: pd.DataFrame) -> Figure:
    return draw_attention(table, by=tuple(PANEL_KEYS))


def task_circuit(summary: pd.DataFrame, heads: pd.DataFrame, curve: pd.DataFrame, paths: pd.DataFrame) -> Figure:
    """Draw the circuit of each model and task. One that has no effect has rows only in the summary."""
    names = short_names(summary.model)
    circuits = {}
    for model, task in zip(summary.model, summary.task, strict=True):
        tables = [table[(table.model == model) & (table.task == task)] for table in (summary, heads, curve, paths)]
        circuits[f"{names[model]}, {task}"] = Circuit(*tables)
    return draw_circuits(circuits)


def draw_effects(table: pd.DataFrame, by: Sequence[str]) -> Figure:
    """Draw a heat map of effects for each component, hypothesis and value of the columns `by`, all on one scale.

    Heads at one position are drawn as layer by head, and anything else as layer by position. But hypotheses with one
    effect in each layer are drawn as curves.
    """
    table = table.assign(position=table.position.astype(str))
    titles = _name_patches(table)
    target = "source's answer"
    if "hypothesis" in table:
        if table.hypothesis.notna().all() and table["head"].isna().all() and table.position.nunique() == 1:
            return _draw_curves(table, by)
        titles = (_name_hypotheses(table) + ", ").fillna("") + titles
        # A hypothesis's panels stand together.
        ranks = table.groupby([*by, "hypothesis"], sort=False, dropna=False).ngroup()
        table = table.iloc[ranks.argsort(kind="stable")]
        target = "prediction"
    table = table.assign(panel=titles)
    limit = table.effect.abs().max()
    if limit == 0:
        limit = 1  # a colour scale needs some width

    grid = Grid(table, [*by, "panel"], height=2.3, common_axis="")
    for axes, rows in grid:
        by_head = rows["head"].notna().all() and rows.position.nunique() == 1
        effects = _arrange_effects(rows, across="head" if by_head else "position")
        image = axes.imshow(effects, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
        whole_ticks(axes, y=True)
        if not by_head:
            _label_positions(axes, rows)
        axes.set(xlabel="Head" if by_head else "Position", ylabel="Layer")
        if len(grid.panels) == 1:
            axes.set_title(fill(axes.get_title(), LONE_TITLE_CHARACTERS))
    grid.colour_bar(image, f"Effect towards the\n{target} (nats)")
    return grid.finish()


def _draw_curves(table: pd.DataFrame, by: Sequence[str]) -> Figure:
    """Draw each hypothesis's effect through the layers, with its interval, and the control's as a dotted line."""
    colours = dict(zip(table.hypothesis.unique(), cycle(FURTHER_COLOURS), strict=False))
    titles = _name_patches(table) + " at " + table.position
    grid = Grid(table.assign(panel=titles), [*by, "panel"], height=2.3)
    for axes, rows in grid:
        for hypothesis, curve in rows.groupby("hypothesis", sort=False):
            colour = colours[hypothesis]
            axes.plot(curve.layer, curve.effect, ".-", color=colour, label=_name_hypotheses(curve).iloc[0])
            axes.fill_between(curve.layer, curve.effect_low, curve.effect_high, color=colour, alpha=0.2, linewidth=0)
            if "effect_control" in curve:
                axes.plot(curve.layer, curve.effect_control, ":", color=colour)
        if "effect_control" in rows:
            axes.plot([], [], ":", color=GREY, label="the control against no patch")
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        axes.set(xlabel="Layer", ylabel="Effect towards the prediction (nats)")
        whole_ticks(axes)
    return grid.finish()


def _name_patches(table: pd.DataFrame) -> pd.Series:
    """Label each row by what is patched, and by where its paths end if only those are followed."""
    components = table.component.map(COMPONENT_TITLES)
    if "to" not in table:
        return components
    paths = "paths from " + components + " to " + table.to.fillna("")
    return paths.where(table.to.notna(), components)


def _name_hypotheses(table: pd.DataFrame) -> pd.Series:
    """Label each row's hypothesis, and say so where it can have no effect. A plain task's rows get no label."""
    names = "“" + table.hypothesis + "”"
    tasks = table.task if "task" in table else np.zeros(len(table))
    is_inert = table.n_base == table.groupby(tasks).n.transform("max")
    return names.mask(is_inert, names + " (the base's answer)")


def task_ablation(table: pd.DataFrame) -> Figure:
    """Draw the right answer's lead as ever more of the top heads are zeroed, beside as many random heads."""
    grid = Grid(table, PANEL_KEYS)
    for axes, rows in grid:
        head_curve(axes, rows, "margin")
        axes.set(ylabel="Right answer's lead (nats)")
    return grid.finish()


def task_search(table: pd.DataFrame) -> Figure:
    """Draw the subspace's IIA at each layer, beside that of the whole vector and of the best null control."""
    grid = Grid(table, PANEL_KEYS)
    for axes, rows in grid:
        axes.plot(rows.layer, rows.iia, ".-", color="black", label="subspace")
        axes.fill_between(rows.layer, rows.iia_low, rows.iia_high, color=GREY, alpha=0.2, linewidth=0)
        axes.plot(rows.layer, rows.iia_full, ":", color="black", label="whole vector")
        axes.plot(rows.layer, rows.best_null, "--", color=GREY, label="best null control")
        axes.set(xlabel="Layer", ylabel="Interchange accuracy", ylim=(0, 1.02))
        whole_ticks(axes)
    return grid.finish()


def _arrange_effects(rows: pd.DataFrame, across: str) -> np.ndarray:
    """Arrange a panel's effects as [layers, values of the column `across`].

    Where several heads fall into one cell, it shows the effect that is largest in size.
    """
    largest_first = rows.iloc[rows.effect.abs().argsort()[::-1]]
    cells = largest_first.drop_duplicates(["layer", across])
    effects = cells.pivot(index="layer", columns=across, values="effect")
    effects = effects.reindex(index=range(rows.layer.max() + 1), columns=rows[across].unique())
    return effects.to_numpy(float)


def _label_positions(axes: Axes, rows: pd.DataFrame) -> None:
    """Label each position by the token that all bases have there, or else by its index or its name."""
    positions = rows.drop_duplicates("position")
    labels = positions.position
    if "token" in positions:
        numbered = labels.str.replace(r"^(\d+)$", r"token \1", regex=True)
        labels = positions.token.astype(object).fillna(numbered)
    axes.set_xticks(range(len(positions)), [_make_visible(label) for label in labels], rotation=90)


def _make_visible(label: str) -> str:
    """Strip a token's spaces unless it has nothing else, and write a line break and its like as escapes."""
    quoted = repr(label.strip() or label)
    return quoted[1:-1]
