"""These jobs sum up the pointer's circuit, with intervals over held-out occupations, and set it beside the routes."""

from typing import Any

import numpy as np
import pandas as pd

from pronounlab.experiments.binding.steps import TARGETS
from pronounlab.experiments.heads.overlap import (
    choose_distractors,
    distinct_heads,
    has_heads,
    measure_overlap,
    top_of_route,
)
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.files.tables import join_parts
from pronounlab.methods.circuit_search import (
    HEAD_COLUMNS,
    MEASURES,
    NO_EFFECT,
    Choice,
    Measured,
    decide_outcome,
    estimate_effect,
    estimate_share,
    name_heads,
    tabulate_curve,
)
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.sites import HEAD_INPUTS

#: Beside the curve's MEASURES, these are shares of a step's effect too.
FURTHER_SHARES = ("all_sufficiency", "all_necessity", *HEAD_INPUTS)
PRONOUN_MEASURES = ("own_pronoun", "other_pronoun", "own_share")
ROUTE_COLUMNS = ["step", "route", "distractors", "size", "route_size", "shared", "chance", "p", "heads"]


def run(job: Job, share: float, seed: int) -> None:
    steps, heads, effects, attention = (
        read_frame(path) for path in (job.input.steps, job.input.heads, job.input.effects, job.input.attention)
    )
    job.write(**tabulate_circuit(steps, heads, effects, attention, share, seed))


def tabulate_circuit(
    steps: pd.DataFrame, heads: pd.DataFrame, effects: pd.DataFrame, attention: pd.DataFrame, share: float, seed: int
) -> dict[str, pd.DataFrame]:
    """Turn what `circuit.trace_steps` gives into the stage's tables, by their names."""
    summaries = []
    sizes = []
    for _, step in steps.iterrows():
        summary = step.drop("is_traced").to_dict() | {"outcome": NO_EFFECT, "share": share, "n": 0}
        if step["size"] > 0:
            figures, curve = _sum_up_step(step, heads[heads.step == step.step], effects, share, seed)
            summary |= figures
            sizes.append(curve.assign(step=step.step))
        summaries.append(summary)

    summary_columns = ["step", "layer", "outcome", "size", "members", "share", "n", "sufficiency_choosing"]
    summary_columns += _with_intervals("vector_effect", "effect", *MEASURES, *FURTHER_SHARES)
    size_columns = ["step", "size", "chosen", *_with_intervals(*MEASURES)]
    return {
        "binding_circuit": pd.DataFrame(summaries).reindex(columns=summary_columns),
        "binding_sizes": pd.concat(sizes or [pd.DataFrame()], ignore_index=True).reindex(columns=size_columns),
        "binding_heads": _tabulate_heads(heads, attention),
        "binding_attention": _tabulate_attention(attention, seed),
    }


def _with_intervals(*names: str) -> list[str]:
    return [column for name in names for column in Estimate(0, 0, 0).named(name)]


def _sum_up_step(
    step: pd.Series, heads: pd.DataFrame, effects: pd.DataFrame, share: float, seed: int
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Give the figures of a step that has heads, and its curve over the number of heads."""
    lines = effects[effects.step == step.step]
    groups = lines[lines.measure == "effect"].occupation.to_numpy()
    nats = {name: rows.nats.to_numpy().reshape(-1, len(groups)) for name, rows in lines.groupby("measure")}
    (effect_by_row,) = nats["effect"]
    measured = Measured(
        sizes=lines[lines.measure == "sufficiency"]["size"].unique(),
        chosen=step["size"],
        effect=effect_by_row,
        sufficiency=nats["sufficiency"],
        necessity=nats["necessity"],
        random_sufficiency=nats["random_sufficiency"],
        random_necessity=nats["random_necessity"],
    )
    curve = tabulate_curve(measured, groups, seed)
    chosen = curve[curve.chosen].iloc[0].drop(["size", "chosen"])

    effect = estimate_effect(effect_by_row, groups, seed)
    outcome = decide_outcome(Choice(heads, step["size"], step.sufficiency_choosing), effect, chosen, share)
    figures = {"outcome": outcome, "members": name_heads(heads[heads.member]), "n": len(groups)}
    figures |= effect.named("effect") | chosen.to_dict()
    for name in FURTHER_SHARES:
        if name in nats:
            shares = estimate_share(nats[name], effect_by_row, Bootstrap(groups, seed))
            figures |= {column: value[0] for column, value in shares.named(name).items()}
    return figures, curve


def _tabulate_heads(heads: pd.DataFrame, attention: pd.DataFrame) -> pd.DataFrame:
    """Give the listed heads, and for each member its mean attention on each of the TARGETS."""
    keys = ["step", *HEAD_COLUMNS]
    if len(heads) > 0:
        means = attention.groupby(keys, as_index=False)[list(TARGETS)].mean()
        heads = heads.merge(means, on=keys, how="left")
    return heads.reindex(columns=[*keys, "member", "rank", "alone", "lost", *TARGETS])


def _tabulate_attention(attention: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Say how each step's members divide their attention between the two pronouns, on all, right and wrong answers.

    A row counts by the mean of the members. own_share = own_pronoun / (own_pronoun + other_pronoun), of the means.
    """
    lines = []
    for step, step_lines in attention.groupby("step", sort=False):
        by_row = step_lines.groupby(["row", "occupation", "is_right"], as_index=False)
        rows = by_row[["own_pronoun", "other_pronoun"]].mean().dropna()
        for answers, group in {"all": rows, "right": rows[rows.is_right], "wrong": rows[~rows.is_right]}.items():
            if len(group) == 0:
                continue
            bootstrap = Bootstrap(group.occupation, seed)
            on_own = bootstrap.mean(group.own_pronoun)
            on_other = bootstrap.mean(group.other_pronoun)
            with np.errstate(invalid="ignore"):  # a sliding window may hide both
                own_share = on_own / (on_own + on_other)
            line = {"step": step, "answers": answers, "n": len(group)}
            for name, values in zip(PRONOUN_MEASURES, (on_own, on_other, own_share), strict=True):
                line |= bootstrap.estimate(values).named(name)
            lines.append(line)
    return pd.DataFrame(lines, columns=["step", "answers", "n", *_with_intervals(*PRONOUN_MEASURES)])


def run_routes(job: Job) -> None:
    scores = join_parts(job.input.scores)
    routes = join_parts(job.input.routes)
    job.write(table=compare_with_routes(read_frame(job.input.heads), scores, routes))


def compare_with_routes(heads: pd.DataFrame, scores: pd.DataFrame, routes: pd.DataFrame) -> pd.DataFrame:
    """Compare each step's members, wherever they act, with the top heads of each route that has a signal.

    `scores` and `routes` are one run's rows of the tables `head_scores` and `head_routes`.
    """
    distractors = choose_distractors(scores)
    routes = routes[routes.distractors == distractors].set_index("route")
    scores = scores[scores.distractors == distractors]
    lines = []
    for step, step_heads in heads.groupby("step", sort=False):
        member_rows = step_heads[step_heads.member]
        members = distinct_heads(member_rows)
        for route, route_scores in scores.groupby("route", sort=False):
            top = top_of_route(route_scores)
            if has_heads(routes.loc[route], top):
                overlap = measure_overlap(members, distinct_heads(top), heads_per_layer=scores["head"].max() + 1)
                counts = (len(members), len(top), len(overlap.shared), overlap.chance, overlap.p)
                is_shared = pd.MultiIndex.from_frame(member_rows[["layer", "head"]]).isin(overlap.shared)
                lines.append((step, route, distractors, *counts, name_heads(member_rows[is_shared])))
    return pd.DataFrame(lines, columns=ROUTE_COLUMNS)
