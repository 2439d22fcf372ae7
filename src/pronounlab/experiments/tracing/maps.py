"""The effect of every site on a task, and what ablating its top heads costs."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.alignment import check_aligned, choose_positions, name_tokens
from pronounlab.experiments.tracing.queries import encode_pairs, locate
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ability import is_able
from pronounlab.methods.ablation import ablation_curves, ablation_sets, mark_heads
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sites import EACH, Component, Site, TraceMethod
from pronounlab.methods.tracing import summarise, trace
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import PairTable


def trace_pairs(model: LoadedModel, pairs: PairTable, sites: Sequence[Site], method: TraceMethod) -> pd.DataFrame:
    """Patch each site in each pair, and give a row for every one of these."""
    return trace(model, partial(locate, model, pairs), sites, method)


def check_sites(model: LoadedModel, pairs: PairTable, sites: Sequence[Site], averaged: bool) -> None:
    """Refuse sites that the pairs lack, or whose effects cannot be `averaged`, before any time is spent."""
    for component, position in dict.fromkeys((site.component, site.patched_at) for site in sites):
        locate(model, pairs, component, position)
    if averaged and any(site.position == EACH for site in sites):
        check_aligned(model, pairs)


def tabulate_effects(model: LoadedModel, pairs: PairTable, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Average each site's effects. Where a position is an index, `token` is what all bases have there, if anything."""
    table = summarise(rows, pairs.frame.group, seed)
    if all(isinstance(position, str) for position in table.position):
        return table
    return table.assign(token=table.position.map(name_tokens(model, pairs)))


def run_maps(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    components: list[Component],
    method: TraceMethod,
    rows: int | None,
    seed: int,
) -> None:
    """Patch every token if the pairs are aligned, and else their named positions."""
    pairs = pairs.sample(rows, seed)
    positions = choose_positions(model, pairs)
    sites = [
        Site(layer, component, at) for component in components for at in positions for layer in range(model.layers)
    ]
    table = tabulate_effects(model, pairs, trace_pairs(model, pairs, sites, method), seed)
    job.write(table=_with_ability(job, table.astype({"position": str})))


def run_heads(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    method: TraceMethod,
    rows: int | None,
    top: int,
    draws: int,
    seed: int,
) -> None:
    """The training pairs rank the heads at the last token, and the test pairs' bases have them zeroed there."""
    model = in_float32(model)
    train, test = (part.sample(rows, seed) for part in pairs.split(seed=seed))
    traced = trace_pairs(model, train, [Site(layer, "head") for layer in range(model.layers)], method)
    scores = tabulate_effects(model, train, traced, seed)
    ranked = scores.sort_values("effect", ascending=False, kind="stable")[:top]
    sets = ablation_sets(model, (ranked["layer"] * model.heads + ranked["head"]).to_numpy(int), draws, seed)
    logp = replace_sites(model, encode_pairs(model, test)[0], mark_heads(model, sets))
    measures = {"accuracy": (logp.argmax(-1) == 0) * 1.0, "margin": logp[..., 0] - logp[..., 1]}
    curve = ablation_curves(measures, draws, Bootstrap(test.frame.group, seed)).assign(n=len(test))
    job.write(scores=_with_ability(job, scores), ablation=_with_ability(job, curve))


def _with_ability(job: Job, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(able=is_able(read_frame(job.input.ability).iloc[0]))
