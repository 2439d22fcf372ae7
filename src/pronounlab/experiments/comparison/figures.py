"""The figures of several models."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import Grid, by_pronoun, dots, name_rows, whole_ticks, zero_line
from pronounlab.experiments.words import count_distractors, short_names


def model_differences(table: pd.DataFrame) -> Figure:
    names = short_names([*table.model, *table.reference])
    grid = _by_distractors(table, share="x", height=0.7 + 0.36 * table.model.nunique())
    for axes, rows in grid:
        groups, models = list(by_pronoun(rows)), rows.model.unique()
        for at, (own, style) in enumerate(groups):
            dots(
                axes,
                pd.Index(models).get_indexer(own.model) + 0.7 * ((at + 0.5) / len(groups) - 0.5),
                own,
                "difference",
                **style,
            )
        zero_line(axes)
        name_rows(axes, [names[model] for model in models])
        axes.set(xlabel=f"Accuracy less that of\n{names[rows.reference.iloc[0]]}")
    return grid.finish()


def checkpoints(table: pd.DataFrame) -> Figure:
    grid = _by_distractors(table[table.step.notna()])
    for axes, rows in grid:
        for own, style in by_pronoun(rows):
            reference = own[:1].assign(step=own.reference_step[:1], accuracy=own.reference_accuracy[:1])
            curve = pd.concat([own, reference]).dropna(subset="step").sort_values("step")
            axes.plot(curve.step, curve.accuracy, markersize=3, **style)
            ends = np.add(own.reference_accuracy.to_numpy(), own[["difference_low", "difference_high"]].to_numpy().T)
            axes.vlines(own.step, *ends, color=style["color"], linewidth=0.8)
        axes.set(xlabel="Training step", ylabel="Accuracy", ylim=(0, 1.02))
        whole_ticks(axes)
    return grid.finish()


def _by_distractors(table: pd.DataFrame, share: str = "y", height: float = 1.9) -> Grid:
    return Grid(
        table.assign(setting=table.distractors.map(count_distractors)), ["condition", "setting"], height, share=share
    )
