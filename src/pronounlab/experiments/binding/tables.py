"""This job sums up the stored answers of the binding experiment, with intervals over occupations.

Every function but `run` takes the lines of one number of people, each of which belongs to a `row` of the design.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.experiments.binding.effects import SITE, at_chosen_sites, hypothesis_effects, under_edit
from pronounlab.experiments.binding.fallback import tabulate_fallback
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import columns, indices, options_of
from pronounlab.methods.hypotheses import margin
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.tasks.pronouns.binding import HYPOTHESES

#: A variance counts as no less than this, so that vectors which are all alike have a separation of 0.
LEAST_VARIANCE = 1e-24


def run(job: Job, seed: int) -> None:
    stereotypes = read_frame(job.input.stereotypes)
    parts = defaultdict(list)
    for paths in zip(job.input.patched, job.input.readings, job.input.edited, strict=True):
        patched, readings, edited = map(read_frame, paths)
        tables = {
            "binding": tabulate_curves(patched, seed),
            "binding_pointer": tabulate_pointer(patched, readings, edited, seed),
            "binding_strength": tabulate_strength(readings, seed),
            "binding_controls": tabulate_controls(edited, seed),
            "binding_errors": tabulate_errors(readings, edited, seed),
            "binding_fallback": tabulate_fallback(edited, stereotypes, seed),
        }
        for name, table in tables.items():
            table.insert(0, "people", patched.people.iloc[0])
            parts[name].append(table)
    job.write(**{name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()})


def tabulate_curves(patched: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return each hypothesis's mean `effect` at each position and layer."""
    lines = []
    for hypothesis in HYPOTHESES:
        for (position, layer), rows in hypothesis_effects(patched, hypothesis).groupby(SITE, sort=False):
            keys = {"hypothesis": hypothesis, "position": position, "layer": layer, "n": len(rows)}
            lines.append(keys | _mean(rows, rows.effect, seed).named("effect"))
    return pd.DataFrame(lines)


def tabulate_pointer(patched: pd.DataFrame, readings: pd.DataFrame, edited: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return one line, with the pointer's strength and its reading at the layers that the other half has chosen."""
    chosen = readings[readings.chosen]
    line = {"n": len(chosen), "lower_layer": chosen.layer.min(), "upper_layer": chosen.layer.max()}
    line |= _measure_strength(chosen, seed)
    along_pointer = _swap_effects(edited, "pointer")
    line |= _mean(along_pointer, along_pointer.effect, seed).named("effect")
    line |= measure_order(patched, under_edit(edited, "none", "none"), seed)
    return pd.DataFrame([line])


def measure_order(patched: pd.DataFrame, unedited: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Return the whole vector's effect of `order` at sites chosen on the other half, and the unedited `margin`.

    `effect_noun` and `effect_last` choose a layer, and `effect_best` a position too. `margin` is log P(p) - log P(q).
    `ceiling` is the highest that any site's interval reaches, among so many `patched_layers`, which lie `every` apart.
    """
    effects = hypothesis_effects(patched, "order")
    candidates = {
        "effect_noun": effects[effects.position == "noun"],
        "effect_last": effects[effects.position == "last"],
        "effect_best": effects,
    }
    measures = _mean(unedited, -_q_over_p(unedited), seed).named("margin")
    for name, site_effects in candidates.items():
        rows = at_chosen_sites(site_effects)
        measures |= _mean(rows, rows.effect, seed).named(name)

    layers = np.unique(effects.layer)
    measures["ceiling"] = max(_mean(rows, rows.effect, seed).high for _, rows in effects.groupby(SITE))
    measures["patched_layers"] = len(layers)
    measures["every"] = np.diff(layers).max() if len(layers) > 1 else np.nan
    return measures


def tabulate_strength(readings: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the strength of the pointer that is fitted at each layer."""
    lines = []
    for layer, rows in readings.groupby("layer"):
        lines.append({"layer": layer, "n": len(rows)} | _measure_strength(rows, seed))
    return pd.DataFrame(lines)


def _measure_strength(readings: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Say how far apart the order source and its control lie along the pointer.

    separation = the mean difference / sqrt(the mean of the two sources' variances), which is d'
    gap        = the mean difference / the mean length of the vector at the noun
    """
    bootstrap = Bootstrap(readings.occupation, seed)
    coordinates = readings[["along_order_source", "along_control_source"]].to_numpy(float)
    means = bootstrap.mean(coordinates)  # [1 + resamples, 2]
    variances = bootstrap.mean(coordinates**2) - means**2
    difference = means[:, 0] - means[:, 1]
    spread = np.sqrt(variances.mean(axis=1).clip(min=LEAST_VARIANCE))
    separation = bootstrap.estimate(difference / spread)
    gap = bootstrap.estimate(difference / bootstrap.mean(readings.length))
    return separation.named("separation") | gap.named("gap")


def tabulate_controls(edited: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return a line for the pointer and each control: what a swap along it does, and what a push does."""
    unedited = under_edit(edited, "none", "none")
    bootstrap = Bootstrap(unedited.occupation, seed)
    pointer_effects = _swap_effects(edited, "pointer").effect.to_numpy()

    lines = []
    for direction in edited.direction[edited.direction != "none"].unique():
        effects = _swap_effects(edited, direction).effect.to_numpy()
        pushed = under_edit(edited, direction, "pushed")
        line = {"direction": direction, "n": len(unedited)}
        line |= _mean(unedited, effects, seed).named("effect")
        if direction != "pointer":
            line |= _mean(unedited, pointer_effects - effects, seed).named("lead")
        line |= _mean(unedited, _q_over_p(pushed) - _q_over_p(unedited), seed).named("push_effect")
        line |= bootstrap.share(unedited.prediction == unedited.p).named("accuracy")
        line |= bootstrap.share(pushed.prediction == pushed.p).named("pushed_accuracy")
        line |= bootstrap.share(pushed.prediction == pushed.q).named("pushed_other")
        lines.append(line)
    return pd.DataFrame(lines)


def tabulate_errors(readings: pd.DataFrame, edited: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return how often the pointer points to the right person: on all answers, on right ones and on wrong ones."""
    rows = under_edit(edited, "none", "none").merge(readings[readings.chosen][["row", "pointed"]], on="row")
    is_right = rows.prediction == rows.p
    lines = []
    for answers, group in {"all": rows, "right": rows[is_right], "wrong": rows[~is_right]}.items():
        if len(group):
            pointed = Bootstrap(group.occupation, seed).share(group.pointed == group.place)
            lines.append({"answers": answers, "n": len(group)} | pointed.named("pointed_right"))
    return pd.DataFrame(lines).assign(chance=1 / rows.people.iloc[0])


def _swap_effects(edited: pd.DataFrame, direction: str) -> pd.DataFrame:
    """Return each row's effect of `order`, if only the direction's subspace is patched."""
    return hypothesis_effects(edited[edited.direction == direction].rename(columns={"edit": "source"}), "order")


def _q_over_p(answers: pd.DataFrame) -> np.ndarray:
    """Return [rows]: log P(q) - log P(p)."""
    options = options_of(answers)
    scores = answers[columns("logp", options)].to_numpy()
    return margin(scores, indices(answers.q, options), indices(answers.p, options))


def _mean(rows: pd.DataFrame, values: Any, seed: int) -> Estimate:
    """Estimate the mean of the rows' values, over resamples of their occupations."""
    bootstrap = Bootstrap(rows.occupation, seed)
    return bootstrap.estimate(bootstrap.mean(values))
