"""The effect of every site on a task, and what ablating its top heads costs."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.experiments.job import Job
from pronounlab.experiments.tasks.queries import encode_pairs, locate, name_tokens
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.ablation import ablation_curves, ablation_sets, mark_heads
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sites import EACH, Component, Site, TraceMethod
from pronounlab.methods.tracing import Traced, summarise, trace
from pronounlab.models.adapter import Model
from pronounlab.tasks.pairs.table import PairTable


def trace_pairs(model: Model, pairs: PairTable, sites: Iterable[Site], method: TraceMethod) -> Traced:
    return trace(model, partial(locate, model, pairs), sites, method)


def tabulate_effects(model: Model, pairs: PairTable, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Where a position is an index, `token` is what most bases have there."""
    table = summarise(rows, pairs.frame.group, seed)
    indexed = not table.position.map(lambda position: isinstance(position, str)).all()
    return table.assign(token=table.position.map(name_tokens(model, pairs))) if indexed else table


def run_maps(
    job: Job,
    model: Model,
    pairs: PairTable,
    components: list[Component],
    method: TraceMethod,
    rows: int | None,
    seed: int,
) -> None:
    """At each token if all prompts are of one length, and else at the named positions, in the order of the text."""
    pairs = pairs.sample(rows, seed)
    lengths = {query.site for side in encode_pairs(model, pairs) for query in side}
    tokens = {tuple(base.site for base in encode_pairs(model, pairs, at)[0]): at for at in pairs.positions}
    positions = [EACH] if len(lengths) == 1 else [tokens[own] for own in sorted(tokens, key=sum)]
    sites = [
        Site(layer, component, at) for component in components for at in positions for layer in range(model.layers)
    ]
    table = tabulate_effects(model, pairs, trace_pairs(model, pairs, sites, method).rows, seed)
    job.write(table=_with_ability(job, table.astype({"position": str})))


def run_heads(
    job: Job, model: Model, pairs: PairTable, method: TraceMethod, rows: int | None, top: int, draws: int, seed: int
) -> None:
    """The training pairs rank the heads at the last token, and the test pairs' bases have them zeroed there."""
    train, test = (part.sample(rows, seed) for part in pairs.split(seed=seed))
    traced = trace_pairs(model, train, [Site(layer, "head") for layer in range(model.layers)], method)
    scores = tabulate_effects(model, train, traced.rows, seed)
    ranked = scores.sort_values("effect", ascending=False, kind="stable")[:top]
    sets = ablation_sets(model, (ranked["layer"] * model.heads + ranked["head"]).to_numpy(int), draws, seed)
    logp = replace_sites(model, encode_pairs(model, test)[0], mark_heads(model, sets))
    measures = {"accuracy": (logp.argmax(-1) == 0) * 1.0, "margin": logp[..., 0] - logp[..., 1]}
    curve = ablation_curves(measures, draws, Bootstrap(test.frame.group, seed)).assign(n=len(test))
    job.write(scores=_with_ability(job, scores), ablation=_with_ability(job, curve))


def _with_ability(job: Job, table: pd.DataFrame) -> pd.DataFrame:
    (ability,) = read_frame(job.input.ability).itertuples()
    return table.assign(able=ability.accuracy_low > ability.chance)
