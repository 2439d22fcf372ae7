"""The drawing of the pointer's circuit: where its heads are, what they attend to, and how few of them will do."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch

from pronounlab.experiments.binding.circuit_findings import NOTHING_TO_TRACE, STEP_TITLES, TARGET_WORDS
from pronounlab.experiments.binding.steps import PARTS, STEPS, TARGETS
from pronounlab.experiments.style import PAGE, legend_below, name_rows
from pronounlab.experiments.tracing.circuit_figure import draw_curve, draw_wiring
from pronounlab.experiments.words import short_names
from pronounlab.methods.circuit_search import FOUND, HEAD_COLUMNS, NO_EFFECT, PATH_COLUMNS

STEP_COLOURS = {"write": "#0072B2", "read": "#009E73", "move": "#AA4499", "fetch": "#D55E00"}
#: In inches, the heights of a run that has no circuit, of a member's row of attention, of what stands above and below
#: those rows, of the curves, and of the legend.
NOTE_HEIGHT = 0.6
MEMBER_HEIGHT = 0.13
FRAME_HEIGHT = 1.3
CURVE_HEIGHT = 1.5
LEGEND_HEIGHT = 0.4
#: The heads have the room of at least so many members.
FEWEST_MEMBERS = 14
#: The curves are cut off at these percentages, since a share of an effect near 0 can be anything.
CURVE_LIMITS = (-25, 135)
RUN = ["model", "condition"]


def draw_pointer_circuits(steps: pd.DataFrame, heads: pd.DataFrame, sizes: pd.DataFrame) -> Figure:
    """Draw one run under the other, from the tables `binding_circuit`, `binding_heads` and `binding_sizes`."""
    names = short_names(steps.model)
    runs = list(steps.groupby(RUN, sort=False))
    members = [_of_run(heads, *run).query("member == True") for run, _ in runs]
    heights = [_heads_height(rows) + CURVE_HEIGHT if len(rows) else NOTE_HEIGHT for rows in members]
    has_circuit = any(len(rows) > 0 for rows in members)
    figure = Figure((PAGE, sum(heights) + (LEGEND_HEIGHT if has_circuit else 0)), layout="constrained")
    parts = figure.subfigures(len(runs), 1, squeeze=False, height_ratios=heights)[:, 0]

    entries: dict[str, Artist] = {}
    for part, ((model, condition), run_steps), run_members in zip(parts, runs, members, strict=True):
        title = names[model] if condition == "main" else f"{names[model]}, {condition}"
        if run_members.empty:
            _write_note(part, title, at_noun=run_steps.iloc[0])
            continue
        part.suptitle(title)
        curve_axes = _draw_run(part, run_steps, run_members, _of_run(sizes, model, condition))
        handles, labels = curve_axes.get_legend_handles_labels()
        entries = {f"{step}: {STEP_TITLES[step].lower()}": Patch(color=STEP_COLOURS[step]) for step in STEPS}
        entries.update(zip(labels, handles, strict=True))
    if entries:
        legend_below(figure, entries)
    return figure


def _of_run(table: pd.DataFrame, model: str, condition: str) -> pd.DataFrame:
    return table[(table.model == model) & (table.condition == condition)]


def _heads_height(members: pd.DataFrame) -> float:
    return FRAME_HEIGHT + MEMBER_HEIGHT * max(len(members), FEWEST_MEMBERS)


def _write_note(part: SubFigure, title: str, at_noun: pd.Series) -> None:
    """Say in place of a drawing that a run has no circuit, and what the effect of the noun's vector is."""
    interval = f"{at_noun.vector_effect_low:z.2f} to {at_noun.vector_effect_high:z.2f}"
    effect = f"At the noun, the order of mention has an effect of {at_noun.vector_effect:z.2f} nats ({interval})."
    axes = part.subplots()
    axes.set_axis_off()
    axes.set_title(f"{title}\n{effect}\n{NOTHING_TO_TRACE}", y=0)


def _draw_run(part: SubFigure, steps: pd.DataFrame, members: pd.DataFrame, sizes: pd.DataFrame) -> Axes:
    """Draw one run's panels, and return one that has a curve."""
    members = members.astype({"layer": int, "head": int})
    members = members.assign(colour=members.step.map(STEP_COLOURS), place=members.position.map(PARTS.index))
    above, below = part.subfigures(2, 1, squeeze=False, height_ratios=[_heads_height(members), CURVE_HEIGHT])[:, 0]
    wiring_axes, attention_axes = above.subplots(1, 2, width_ratios=[1.7, 1])
    # A head of two steps has the colour of the earlier.
    draw_wiring(wiring_axes, members.drop_duplicates(HEAD_COLUMNS), pd.DataFrame(columns=PATH_COLUMNS, dtype=float))
    wiring_axes.set_title("Where the heads are")
    _draw_attention(attention_axes, members)

    traced = steps[steps.outcome != NO_EFFECT]
    curve_axes = np.ravel(below.subplots(1, len(traced), sharey=True))
    for axes, (_, step) in zip(curve_axes, traced.iterrows(), strict=True):
        draw_curve(axes, sizes[sizes.step == step.step].astype({"chosen": bool}), "sufficiency", step.share)
        doubt = "" if step.outcome == FOUND else f"\n({step.outcome})"
        axes.set_title(f"{step.step}, of {step.effect:.2f} nats{doubt}", color=STEP_COLOURS[step.step])
        axes.set(ylabel="Effect carried (%)" if axes is curve_axes[0] else "", ylim=CURVE_LIMITS)
    first_axes: Axes = curve_axes[0]
    return first_axes


def _draw_attention(axes: Axes, members: pd.DataFrame) -> None:
    """Draw a row for each member, with its mean attention on each target. The first step is at the bottom."""
    step_numbers = members.step.map(list(STEPS).index)
    members = members.assign(number=step_numbers).sort_values(["number", "layer", "head"], ascending=False)
    image = axes.imshow(members[list(TARGETS)].to_numpy(float), cmap="Greys", vmin=0, vmax=1, aspect="auto")
    name_rows(axes, [f"{layer}.{head} at {part}" for layer, head, part in members[HEAD_COLUMNS].to_numpy()])
    for label, colour in zip(axes.get_yticklabels(), members.colour, strict=True):
        label.set_color(colour)
    axes.set_xticks(range(len(TARGETS)), [TARGET_WORDS[target] for target in TARGETS], rotation=90)
    axes.set_title("What they attend to")
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label="Share of attention")
