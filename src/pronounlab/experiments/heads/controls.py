"""Ablating a route's top 5% of heads against random heads of the same layers, by zeros and by resampling."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.asking import ask
from pronounlab.experiments.heads.routes import Route, find_route, rank_heads
from pronounlab.experiments.heads.settings import FEW_HEADS
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ablation import mark_heads
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.prompts import Prompt


def run(job: Job, model: LoadedModel, prompt: Prompt, swap_columns: bool, draws: int, seed: int) -> None:
    distractors, scores = job.number("distractors"), read_frame(job.input.scores)
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    table = ablate_against_matched(model, prompt, read_frame(job.input.sample), route, scores, draws, seed)
    job.write(table=table.assign(distractors=distractors))


def ablate_against_matched(
    model: LoadedModel,
    prompt: Prompt,
    instances: pd.DataFrame,
    route: Route,
    scores: pd.DataFrame,
    draws: int,
    seed: int,
) -> pd.DataFrame:
    """Zeros are off the model's distribution, so a head also gets its own output from another test row."""
    model = in_float32(model)
    rows = instances[instances.split == "test"]
    rng = generator(seed, "matched heads")
    ranked = rank_heads(scores, "logp", math.ceil(FEW_HEADS * len(scores)))
    (top,) = mark_heads(model, [(ranked["layer"] * model.heads + ranked["head"]).to_numpy()])
    variants = np.stack([top & False, top, *(match_by_layer(top, rng) for _ in range(draws))])
    queries, order = ask(model, prompt, rows, route.clean), rng.permutation(len(rows))
    others = [queries[row] for row in np.roll(order, 1)[order.argsort()]]
    table, bootstrap = [], Bootstrap(rows.occupation, seed)
    for ablation, outputs in {"zero": None, "resample": read_sites(model, others)}.items():
        logp = replace_sites(model, queries, variants, outputs)
        margins = pick(logp, rows.g, prompt.pronouns) - pick(logp, rows.r, prompt.pronouns)
        table.append({"ablation": ablation, "heads": len(ranked)} | compare_ablations(margins, bootstrap))
    return pd.DataFrame(table)


def match_by_layer(top: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[layers, heads] marks with as many in each layer. They are other heads, as far as the layer has them."""
    ranks = (top + rng.random(top.shape)).argsort(axis=1).argsort(axis=1)
    return np.asarray(ranks < top.sum(axis=1, keepdims=True))


def compare_ablations(margins: np.ndarray, bootstrap: Bootstrap) -> dict[str, Any]:
    """From [no head, the top heads, and each draw; rows]. `change` is from no ablation, and `effect` from the draws."""
    row: dict[str, Any] = {"n": margins.shape[1]}
    for name, values in {"margin": margins, "accuracy": (margins > 0) * 1.0}.items():
        base, ablated, matched = values[0], values[1], values[2:].mean(axis=0)
        row |= {f"base_{name}": base.mean(), f"ablated_{name}": ablated.mean(), f"matched_{name}": matched.mean()}
        for column, other in {"change": base, "effect": matched}.items():
            if name == "accuracy":
                row |= bootstrap.difference(ablated, other).named(f"{column}_{name}")
            else:
                row |= bootstrap.estimate(bootstrap.mean(ablated - other)).named(f"{column}_{name}")
    return row
