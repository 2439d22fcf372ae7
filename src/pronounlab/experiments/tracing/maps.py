"""The effect of patching each site on a task, and what ablating its top heads costs.

A site's effect is the change in log P(a hypothesis's prediction) - log P(base's answer) when the base takes the
source's value there, less that change under any control's value. A plain table has one hypothesis: the source's answer.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

import pandas as pd

from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.widening import in_float32
from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.ability import with_ability
from pronounlab.experiments.tracing.alignment import choose_positions, locate, name_tokens
from pronounlab.experiments.tracing.queries import encode_pairs
from pronounlab.methods.ablation import ablation_curves, ablation_sets, mark_heads
from pronounlab.methods.hypotheses import margin
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.paths import trace_paths
from pronounlab.methods.sites import Component, Patch, Site, Target, TraceMethod, list_sites
from pronounlab.methods.tracing import summarise, trace
from pronounlab.methods.verdicts import read_estimate
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.predictions import count_uninformative
from pronounlab.tasks.pairs.table import PairTable


def trace_pairs(
    model: LoadedModel,
    pairs: PairTable,
    patches: Sequence[Patch],
    method: TraceMethod,
    averaged: bool = False,
    to: Target | None = None,
    effects_only: bool = False,
) -> pd.DataFrame:
    """Make each patch in each pair, and give a row with the effect for every patch, pair and hypothesis.

    Rows that are to be `averaged` name the tokens of `each` so that no mean mixes the named positions. Given `to`,
    a patch acts only along its paths to that target, and is always computed exactly. With `effects_only`, the rows of
    paths then have no log-probabilities.
    """
    locate_pairs = partial(locate, model, pairs, averaged=averaged)
    if to is None:
        rows = trace(model, locate_pairs, patches, method, pairs.index_predictions())
    else:
        rows = trace_paths(model, locate_pairs, patches, to, pairs.index_predictions(), effects_only)
    if "together" in rows:
        rows.insert(rows.columns.get_loc("hypothesis"), "together", rows.pop("together"))
    return rows if pairs.has_hypotheses else rows.drop(columns=["hypothesis", "prediction_logp"], errors="ignore")


def check_sites(model: LoadedModel, pairs: PairTable, patches: Sequence[Patch]) -> None:
    """Refuse sites that the pairs lack, before any time is spent."""
    distinct = dict.fromkeys((site.component, site.patched_at) for site in list_sites(patches))
    for component, position in distinct:
        locate(model, pairs, component, position, averaged=False)


def tabulate_effects(model: LoadedModel, pairs: PairTable, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Average the `rows` of `trace_pairs` over the pairs, into a row for each patch and hypothesis.

    Where a position is an index, the column `token` is what all bases have there, if they agree.
    """
    table = summarise(rows, pairs.frame.group, seed)
    if pairs.has_hypotheses:
        table = table.merge(count_uninformative(pairs.predictions, pairs.frame.base_answer), how="left")
    if all(isinstance(position, str) for position in table.position.dropna()):
        return table
    token_by_index = name_tokens(model, pairs)
    return table.assign(token=table.position.map(token_by_index))


def measure_over_control(
    model: LoadedModel, pairs: PairTable, hypothesis: str, sites: Sequence[Site], seed: int
) -> pd.DataFrame:
    """Give a row for each site, with the whole vector's effect against the control: `effect_full_over_control`."""
    rows = trace_pairs(model, pairs, sites, "exact")
    effects = summarise(rows[rows.hypothesis == hypothesis], pairs.frame.group, seed)
    return pd.DataFrame(read_estimate(effects, "effect").named("effect_full_over_control"))


def run_maps(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    components: list[Component],
    method: TraceMethod,
    rows: int | None,
    seed: int,
) -> None:
    """Write the table `task_maps`: the mean effect of each component at each layer and position, on `rows` pairs.

    The positions are all tokens if the pairs are aligned, and else the pairs' named positions.
    """
    pairs = pairs.sample(rows, seed)
    positions = choose_positions(model, pairs)
    sites = [
        Site(layer, component, position)
        for component, position, layer in product(components, positions, range(model.layers))
    ]
    pair_effects = trace_pairs(model, pairs, sites, method)
    site_effects = tabulate_effects(model, pairs, pair_effects, seed)
    job.write(table=with_ability(job, site_effects.astype({"position": str})))


def run_heads(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    hypothesis: str | None,
    method: TraceMethod,
    rows: int | None,
    top: int,
    draws: int,
    seed: int,
) -> None:
    """Write the tables `task_heads` and `task_ablation`.

    The training pairs rank the heads by their effect for the task's hypothesis at the last token. The `top` ones are
    then zeroed at the last token of the test pairs' bases.
    """
    hypothesis = pairs.choose_hypothesis(hypothesis)
    model = in_float32(model)
    train, test = pairs.split(seed=seed)
    train = train.sample(rows, seed)
    test = test.sample(rows, seed)

    every_head = [Site(layer, "head") for layer in range(model.layers)]
    pair_effects = trace_pairs(model, train, every_head, method)
    head_effects = tabulate_effects(model, train, pair_effects, seed)

    candidates = head_effects[head_effects.hypothesis == hypothesis] if pairs.has_hypotheses else head_effects
    ranked = candidates.sort_values("effect", ascending=False, kind="stable")
    curve = _ablate(model, test, hypothesis, ranked[:top], draws, seed)
    job.write(scores=with_ability(job, head_effects), ablation=with_ability(job, curve))


def _ablate(
    model: LoadedModel, test: PairTable, hypothesis: str, top_heads: pd.DataFrame, draws: int, seed: int
) -> pd.DataFrame:
    """Zero the first 0, 1, 2, … of the top heads, and as many random heads in each of the `draws`.

    The result has a row for each number of heads. Accuracy is how often the base's answer is the likeliest option, and
    the margin is log P(base's answer) - log P(the hypothesis's prediction).
    """
    head_numbers = (top_heads["layer"] * model.heads + top_heads["head"]).to_numpy(int)
    head_sets = ablation_sets(model, head_numbers, draws, seed)
    bases, _ = encode_pairs(model, test)
    # This is [sets, pairs, options], with the base's answer first.
    logp = replace_sites(model, bases, mark_heads(model, head_sets))

    is_right = logp.argmax(-1) == 0
    measures = {
        "accuracy": is_right.astype(float),
        "margin": -margin(logp, test.index_predictions()[hypothesis]),
    }
    curve = ablation_curves(measures, draws, Bootstrap(test.frame.group, seed))
    return curve.assign(n=len(test))
