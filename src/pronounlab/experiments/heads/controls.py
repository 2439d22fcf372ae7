"""This job ablates a route's top 5% of heads, against random heads that are matched to them by layer.

A head is ablated at the last token, in two ways. `zero` sets its output to zero. That is off the model's
distribution, so `resample` gives it the output that it has on another test row.
"""

from typing import Any

import numpy as np
import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import read_sites
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.asking import ask
from pronounlab.experiments.heads.routes import Route, find_route, number_heads, rank_heads
from pronounlab.experiments.heads.settings import count_top_heads
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ablation import mark_heads
from pronounlab.methods.answers import pick
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.prompts import Prompt


def run(job: Job, model: LoadedModel, prompt: Prompt, swap_columns: bool, draws: int, seed: int) -> None:
    distractors = job.number("distractors")
    route = find_route(job.wildcards["route"], swap_columns, distractors)
    instances = read_frame(job.input.sample)
    scores = read_frame(job.input.scores)
    table = ablate_against_matched(model, prompt, instances, route, scores, draws, seed)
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
    """Return a row for each way of ablating, in the clean run of the test rows.

    `corrupt_effect_margin` is the `effect_margin` in the route's corrupt run. Heads that only copy the latest pronoun
    have opposite effects in the two orders of the sentences.

    `scores` has every head's score under patching, and `draws` is the number of matched sets of heads.
    """
    model = in_float32(model)
    rng = generator(seed, "matched heads")

    ranked = rank_heads(scores, "logp", count_top_heads(len(scores)))
    (top_heads,) = mark_heads(model, [number_heads(model, ranked)])
    no_heads = np.zeros_like(top_heads)
    matched_heads = [match_by_layer(top_heads, rng) for _ in range(draws)]
    variants = np.stack([no_heads, top_heads, *matched_heads])  # [2 + draws, layers, heads]

    rows = instances[instances.split == "test"]
    donor_rows = _draw_donors(len(rows), rng)

    def measure_margins(column: str) -> dict[str, np.ndarray]:
        """Return the margins [variants, rows] on the passages in `column`, for each way of ablating."""
        queries = ask(model, prompt, rows, column)
        donors = [queries[row] for row in donor_rows]
        replacements = {"zero": None, "resample": read_sites(model, donors)}
        margins = {}
        for ablation, head_outputs in track(replacements.items(), "ablations"):
            logp = replace_sites(model, queries, variants, head_outputs)  # [variants, rows, pronouns]
            margins[ablation] = pick(logp, rows.g, prompt.pronouns) - pick(logp, rows.r, prompt.pronouns)
        return margins

    clean_margins = measure_margins(route.clean)
    corrupt_margins = measure_margins(route.corrupt)
    bootstrap = Bootstrap(rows.occupation, seed)
    table = []
    for ablation, margins in clean_margins.items():
        comparison = compare_ablations(margins, corrupt_margins[ablation], bootstrap)
        table.append({"ablation": ablation, "heads": len(ranked), **comparison})
    return pd.DataFrame(table)


def match_by_layer(top_heads: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark as many random heads in each layer as `top_heads` [layers, heads] does, and others as far as it has them."""
    # The keys shuffle each layer's heads, but put the top heads behind all others.
    keys = np.where(top_heads, 1.0, 0.0) + rng.random(top_heads.shape)
    ranks = keys.argsort(axis=1).argsort(axis=1)
    wanted_in_layer = top_heads.sum(axis=1, keepdims=True)
    return np.asarray(ranks < wanted_in_layer)


def _draw_donors(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's donor. That is the row before it in a random cycle, so that none of several gets itself."""
    cycle = rng.permutation(n_rows)
    donors = np.empty_like(cycle)
    donors[cycle] = np.roll(cycle, 1)
    return donors


def compare_ablations(margins: np.ndarray, corrupt_margins: np.ndarray, bootstrap: Bootstrap) -> dict[str, Any]:
    """Summarise the margins log P(g) - log P(r), and the accuracy, which is how often they are positive.

    `margins` is [2 + draws, rows]: with no head ablated, with the top heads, and with each matched set. `change_` is
    the top heads' difference from no ablation, and `effect_` their difference from the mean of the matched sets.
    `corrupt_margins` has the same for the route's corrupt run.
    """
    base_margins, ablated_margins, matched_margins = _split_variants(margins)
    base_hits, ablated_hits, matched_hits = _split_variants((margins > 0).astype(float))
    change_margin = bootstrap.estimate(bootstrap.mean(ablated_margins - base_margins))
    effect_margin = bootstrap.estimate(bootstrap.mean(ablated_margins - matched_margins))

    _, corrupt_ablated_margins, corrupt_matched_margins = _split_variants(corrupt_margins)
    corrupt_effect_margin = bootstrap.estimate(bootstrap.mean(corrupt_ablated_margins - corrupt_matched_margins))
    return {
        "n": margins.shape[1],
        "base_margin": base_margins.mean(),
        "ablated_margin": ablated_margins.mean(),
        "matched_margin": matched_margins.mean(),
        **change_margin.named("change_margin"),
        **effect_margin.named("effect_margin"),
        "base_accuracy": base_hits.mean(),
        **bootstrap.share(ablated_hits).named("ablated_accuracy"),
        "matched_accuracy": matched_hits.mean(),
        **bootstrap.difference(ablated_hits, base_hits).named("change_accuracy"),
        **bootstrap.difference(ablated_hits, matched_hits).named("effect_accuracy"),
        **corrupt_effect_margin.named("corrupt_effect_margin"),
    }


def _split_variants(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split [2 + draws, rows] into the values with no head, with the top heads, and on average with matched ones."""
    return values[0], values[1], values[2:].mean(axis=0)
