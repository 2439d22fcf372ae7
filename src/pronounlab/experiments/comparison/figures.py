"""These functions draw models against their reference, with a panel for each condition and number of distractors."""

import pandas as pd
from matplotlib.figure import Figure

from pronounlab.experiments.style import PROPORTION_LIMITS, Grid, by_pronoun, dots, name_rows, whole_ticks, zero_line
from pronounlab.experiments.words import count_distractors, short_names

PANELS = ["condition", "setting"]
#: The pronouns' dots spread over this much of their model's row.
DOT_SPREAD = 0.7


def model_differences(table: pd.DataFrame) -> Figure:
    """Draw each model's accuracy less the reference's in a row, with a dot for all answers and for each pronoun."""
    names = short_names([*table.model, *table.reference])
    height = 0.7 + 0.36 * table.model.nunique()
    grid = Grid(_with_distractors_in_words(table), PANELS, height=height, common_axis="x")
    for axes, rows in grid:
        models = pd.Index(rows.model.unique())
        groups = list(by_pronoun(rows))
        for position, (group, style) in enumerate(groups):
            offset = DOT_SPREAD * ((position + 0.5) / len(groups) - 0.5)
            y = models.get_indexer(group.model) + offset
            dots(axes, y, group, "difference", **style)
        zero_line(axes)
        name_rows(axes, [names[model] for model in models])
        axes.set(xlabel=f"Accuracy less that of\n{names[rows.reference.iloc[0]]}")
    return grid.finish()


def checkpoints(table: pd.DataFrame) -> Figure:
    """Draw accuracy along training, for the models that have a step. The reference joins the curve if it has one."""
    grid = Grid(_with_distractors_in_words(table[table.step.notna()]), PANELS)
    for axes, rows in grid:
        for group, style in by_pronoun(rows):
            first = group.head(1)
            reference = first.assign(step=first.reference_step, accuracy=first.reference_accuracy)
            curve = pd.concat([group, reference]).dropna(subset="step").sort_values("step")
            axes.plot(curve.step, curve.accuracy, markersize=3, **style)

            low = group.reference_accuracy + group.difference_low
            high = group.reference_accuracy + group.difference_high
            axes.vlines(group.step, low, high, color=style["color"], linewidth=0.8)
        axes.set(xlabel="Training step", ylabel="Accuracy", ylim=PROPORTION_LIMITS)
        whole_ticks(axes)
    return grid.finish()


def _with_distractors_in_words(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(setting=table.distractors.map(count_distractors))
