"""The jobs that say how a task's heads work together: their paths, what they attend to, and the circuit."""

from collections.abc import Iterator, Sequence

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.experiments.tracing.ability import with_ability
from pronounlab.experiments.tracing.attention import measure_attention
from pronounlab.experiments.tracing.circuits import find_task_circuit, name_positions
from pronounlab.experiments.tracing.maps import tabulate_effects, trace_pairs
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.circuit_search import CircuitSettings, Side, read_through
from pronounlab.methods.sites import LAST, LOGITS, Site, Target, read_target
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pairs.table import PairTable


def run_paths(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    hypothesis: str | None,
    to: list[str],
    attended: int,
    rows: int | None,
    seed: int,
) -> None:
    """Write the tables `task_paths` and `task_attention`, on the training pairs that ranked the heads.

    The paths lead from every head to the logits, and to each entry of `to`. Without any, they lead into the query of
    the top head above layer 0.
    """
    scores = read_frame(job.input.heads)
    if pairs.has_hypotheses:
        scores = scores[scores.hypothesis == pairs.choose_hypothesis(hypothesis)]
    ranked = scores.sort_values("effect", ascending=False, kind="stable")
    top_heads = [Site(layer, "head", head=head) for layer, head in zip(ranked.layer, ranked["head"], strict=True)]
    if not to:
        to = [f"{site.slot}:query" for site in top_heads if site.layer > 0][:1]

    train, _ = pairs.split(seed=seed)
    train = train.sample(rows, seed)
    tables = []
    for target, position in track(_list_ends(model, train, to), "paths"):
        senders = [Site(layer, "head", position) for layer in range(model.layers)]
        pair_effects = trace_pairs(model, train, senders, "exact", to=target)
        tables.append(tabulate_effects(model, train, pair_effects, seed))
    attention = measure_attention(model, train, top_heads[:attended], seed=seed)
    job.write(table=with_ability(job, pd.concat(tables, ignore_index=True)), attention=attention)


def _list_ends(model: LoadedModel, pairs: PairTable, to: Sequence[str]) -> Iterator[tuple[Target, str | int]]:
    """Yield each target with the position of its senders. Keys and values are reached at every named position."""
    named_positions = dict.fromkeys(name_positions(model, pairs, pairs.positions).values())
    for target in dict.fromkeys(read_target(text.split(",")) for text in [LOGITS, *to]):
        is_read_anywhere = not isinstance(target, str) and any(site.component != "query" for site in target)
        for position in named_positions if is_read_anywhere else [LAST]:
            yield target, position


def run_circuit(
    job: Job,
    model: LoadedModel,
    pairs: PairTable,
    hypothesis: str | None,
    through: str | None,
    side: Side | None,
    circuit: CircuitSettings,
    seed: int,
) -> None:
    """Write the tables `task_circuit`, `task_circuit_heads`, `task_circuit_curve` and `task_circuit_paths`."""
    vector = None if through is None else read_through(through)
    found = find_task_circuit(model, pairs, circuit, seed, hypothesis, through=vector, side=side)
    job.write(table=with_ability(job, found.summary), heads=found.heads, curve=found.curve, paths=found.paths)
