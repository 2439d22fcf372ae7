"""Find a circuit in a model: patch sets of heads, and trace the paths between them. `circuit_search` does the choosing.

Each row has a base and one or two *donors*: its source, and perhaps a control. Every quantity is a margin,
log P(the prediction) - log P(the base's answer), with the source less that with the control, or else less the base's.
A head's *reference value* is its output in a donor's reference run. There are three kinds of those:

    reference    the reference run             what is scored
    none         the donor's prompt            each run itself
    `after`      the base, with the donor's    each run itself
                 whole vector patched in
    `before`     the donor's prompt            the base, with just the whole vector of each run patched in

So with a reference, the effect is always that of patching the vector. The heads `after` it carry the vector to the
answer, and the heads `before` it count only by what they write into it.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.engine.attribution import attribute
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.sites import HEAD_INPUTS, Activation, read_sites
from pronounlab.engine.together import Read, Reruns, Span, Write, one_each
from pronounlab.engine.tokens import Query
from pronounlab.engine.widening import in_float32
from pronounlab.errors import InputError
from pronounlab.methods.circuit_search import (
    HEAD_COLUMNS,
    MEASURES,
    NO_EFFECT,
    PATH_COLUMNS,
    Circuit,
    CircuitSettings,
    Reference,
    Side,
    choose,
    decide_outcome,
    estimate_effect,
    estimate_share,
    list_heads,
    measure,
    name_heads,
    tabulate_curve,
)
from pronounlab.methods.hypotheses import margin
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.sites import LOGITS
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress

#: Where direct paths end under `before`.
VECTOR = "vector"
#: Paths are traced into so many of the heads' inputs, and into each from so many senders.
TRACED_INPUTS = 10
TRACED_SENDERS = 8
#: The bases and the donors each have a recording.
RECORDINGS = 2
#: As a sender's number, this stands for the reference's vector.
FROM_VECTOR = -1

#: Says which writes are made for which heads. One truth value stands for them all.
Marks = np.ndarray | bool


class CircuitRows(NamedTuple):
    """Pairs as queries, whose first option is the base's answer."""

    #: For each position, in the text's order: the bases, the sources and perhaps the controls, with their sites there.
    queries: Mapping[str, Sequence[Sequence[Query]]]
    predicted: np.ndarray  # [rows]: the index of the prediction among the options
    groups: np.ndarray  # [rows]: each row's cluster


class HeadInput(NamedTuple):
    """A head's query, key or value at one position."""

    component: Activation
    layer: int
    head: int
    position: str


class HeadPatcher:
    """Patches sets of heads in some rows, as a `circuit_search.Patcher`.

    A *run* is a row with one of its donors. A *slot* is a position and a layer. The base has two writes for each slot,
    of its own heads' outputs (*held*) and of their reference values (*moved*), and last one of the reference's vector.
    """

    def __init__(self, model: LoadedModel, rows: CircuitRows, reference: Reference | None = None) -> None:
        self.model = in_float32(model)
        self.reference = reference
        self.side = None if reference is None else reference.side
        self.groups = np.asarray(rows.groups)
        self.positions = _reachable_positions(list(rows.queries), reference)
        self.layer_count = reference.layer + 1 if reference and reference.side == "before" else model.layers
        self.slots = list(product(self.positions, range(self.layer_count)))
        every_head = [(layer, head, position) for position, layer in self.slots for head in range(model.heads)]
        self.heads = pd.DataFrame(every_head, columns=HEAD_COLUMNS)
        self.heads["place"] = self.heads.position.map(list(rows.queries).index)

        self.bases = {}
        self.donors = {}
        for position in self.positions:
            self.bases[position], self.donors[position] = _list_runs(rows.queries[position])
        self.donor_count = len(rows.queries[self.positions[0]]) - 1
        self.predicted = np.repeat(rows.predicted, self.donor_count)
        self.base_tokens = _find_tokens(self.bases)
        self.base_runs = self._prepare(self.bases)
        self.donor_tokens = _find_tokens(self.donors)

    def candidates(self, positions: Collection[str] | None = None) -> np.ndarray:
        """Give the numbers of the heads at these positions that lie on the reference's side.

        By default that is all of them. But `before` a vector, it is those at its position, which write into it.
        """
        reference = self.reference
        if positions is None:
            positions = [reference.position] if reference and reference.side == "before" else self.positions
        is_candidate = self.heads.position.isin(positions)
        if reference and reference.side == "after":
            is_candidate &= self.heads.layer > reference.layer
        if not is_candidate.any():
            where = f" {reference.side} layer {reference.layer} at {reference.position}" if reference else ""
            raise InputError(f"No head at {', '.join(positions)} comes{where}. Choose another layer, position or side.")
        return np.flatnonzero(is_candidate)

    @cached_property
    def effect(self) -> np.ndarray:
        """The effect in each row."""
        return np.asarray(self._left([np.zeros(0, int)])[0])

    def patched(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect of patching each set into the base."""
        return self._effects(self.base_runs, self.base_tokens, self.writes, self._variants(moved=self._mark(sets)))

    def lost(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect that is lost when each set keeps its base values in the reference run."""
        return np.asarray(self.effect - self._left(sets))

    def estimate(self, heads: np.ndarray) -> np.ndarray:
        """Estimate these heads' mean effects by attribution, in which they all move towards their reference values."""
        asked = self.heads.iloc[heads]
        positions = pd.Index(asked.position.unique())
        layers = np.unique(asked.layer)
        queries = self.base_runs.queries[0]
        first_tokens = np.array([query.site for query in queries])
        offsets = np.column_stack([self.base_tokens[position] - first_tokens for position in positions])

        outputs = {}
        for layer in layers.tolist():
            by_position = [self.reference_values[self.slots.index((position, layer))] for position in positions]
            outputs[layer] = torch.stack(by_position, dim=1).flatten(0, 1)
        (by_site,) = attribute(
            self.model,
            queries,
            Ragged.of(list(offsets)),
            "head",
            outputs,
            self.predicted[None],
            self.base_runs.recording,
        )

        by_donor = by_site.reshape(len(layers), self.model.heads, -1, self.donor_count, len(positions)).mean(axis=2)
        estimates = by_donor[:, :, 0] - by_donor[:, :, 1:].sum(axis=2)  # [layers, heads, positions]
        return np.asarray(
            estimates[layers.searchsorted(asked.layer), asked["head"], positions.get_indexer(asked.position)]
        )

    def direct(self, senders: Sequence[int], position: str) -> np.ndarray:
        """Give [senders, rows]: the effect of each sender at a position, with every other head there held."""
        variants = self._isolate([[sender] for sender in senders], position)
        return self._effects(self.base_runs, self.base_tokens, self.writes, variants)

    def through(self, senders: Sequence[Sequence[int]], inputs: Sequence[HeadInput]) -> np.ndarray:
        """Give [paths, rows]: the effect of the path from senders[i] into inputs[i], which are all at one position.

        A first run patches the senders, holds every other head there, and reads the input. A second patches just that.
        """
        position = inputs[0].position
        tokens = self.base_tokens[position]
        first_runs, run_of_path = np.unique(self._isolate(senders, position), axis=0, return_inverse=True)
        places = list(dict.fromkeys((received.component, received.layer) for received in inputs))
        found = self.base_runs.read(self.writes, first_runs, [Read(*place, tokens) for place in places])

        writes = []
        for received, run in zip(inputs, run_of_path.ravel(), strict=True):
            vectors = found[places.index((received.component, received.layer))][run]
            is_receiver = np.arange(self.model.heads) == received.head
            writes.append(Write(received.component, received.layer, is_receiver, one_each(tokens), vectors))
        return self._effects(self.base_runs, self.base_tokens, writes, self._each_alone(len(writes)))

    @property
    def end(self) -> tuple[str, str | None]:
        """What direct paths lead to, and the position from which they do, if the rows have it."""
        if self.reference and self.reference.side == "before":
            return VECTOR, self.reference.position
        for position in reversed(self.positions):
            if all(base.site == len(base.context) - 1 for base in self.bases[position]):
                return LOGITS, position
        return LOGITS, None

    @cached_property
    def writes(self) -> list[Write]:
        """The base's writes: the held ones, the moved ones, and under `after` the vector."""
        held = self._write_slots(self.base_tokens, self.base_values)
        moved = self._write_slots(self.base_tokens, self.reference_values)
        return [*held, *moved, *self.vector_writes]

    @cached_property
    def vector_writes(self) -> list[Write]:
        """The write of the donors' vectors into the base, which only `after` has."""
        if not self.reference or self.reference.side != "after":
            return []
        layer, position, _ = self.reference
        vectors = read_sites(self.model, self.donors[position], "residual", [layer])[layer]
        return [self._write_vector(self.reference, vectors)]

    @cached_property
    def base_values(self) -> list[Tensor]:
        """The heads' outputs in the base, [runs, heads * head size] for each slot."""
        return self._read_slots(self.base_runs, self.base_tokens, [])

    @cached_property
    def reference_values(self) -> list[Tensor]:
        """The heads' outputs in the reference run, [runs, heads * head size] for each slot."""
        if self.side == "after":
            return self._read_slots(self.base_runs, self.base_tokens, self.vector_writes)
        return self._read_slots(self.donor_runs, self.donor_tokens, [])

    @cached_property
    def donor_runs(self) -> Reruns:
        return self._prepare(self.donors)

    @cached_property
    def unpatched(self) -> np.ndarray:
        """The base's margin in each run."""
        return margin(self.base_runs.score([], np.zeros((1, 0, self.model.heads), bool))[0], self.predicted)

    def _prepare(self, queries: Mapping[str, list[Query]]) -> Reruns:
        """Let the runs start at any position, and stop at that or at the vector that they lead to."""
        tokens = _find_tokens(queries)
        spans = [Span(np.min(list(tokens.values()), axis=0))]
        for first in tokens.values():
            spans += [Span(first), Span(first, last=first)]
            if self.reference and self.reference.side == "before":
                spans.append(Span(first, last=np.maximum(first, tokens[self.reference.position])))
        return Reruns(self.model, queries[self.positions[0]], spans, budget_fraction=1 / RECORDINGS)

    def _read_slots(self, runs: Reruns, tokens: Mapping[str, np.ndarray], writes: Sequence[Write]) -> list[Tensor]:
        reads = [Read("head", layer, tokens[position]) for position, layer in self.slots]
        all_made = np.ones((1, len(writes), self.model.heads), bool)
        return [vectors[0] for vectors in runs.read(writes, all_made, reads)]

    def _write_slots(self, tokens: Mapping[str, np.ndarray], values: Sequence[Tensor]) -> list[Write]:
        every_head = np.ones(self.model.heads, bool)
        return [
            Write("head", layer, every_head, one_each(tokens[position]), vectors)
            for (position, layer), vectors in zip(self.slots, values, strict=True)
        ]

    def _write_vector(self, reference: Reference, vectors: Tensor) -> Write:
        tokens = one_each(self.base_tokens[reference.position])
        return Write("residual", reference.layer, np.ones(1, bool), tokens, vectors)

    def _mark(self, sets: Sequence[Any]) -> np.ndarray:
        """Turn sets of heads' numbers into a [sets, slots, heads] mask."""
        marks = np.zeros((len(sets), len(self.heads)), bool)
        for row, heads in zip(marks, sets, strict=True):
            row[heads] = True
        return marks.reshape(len(sets), len(self.slots), self.model.heads)

    def _variants(self, moved: np.ndarray, held: Marks = False, with_vector: Marks = False) -> np.ndarray:
        """Join the marks of the three kinds of `writes`. The others are broadcast to the sets of `moved`."""
        vector_shape = (len(moved), len(self.vector_writes), self.model.heads)
        marks = [np.broadcast_to(held, moved.shape), moved, np.broadcast_to(with_vector, vector_shape)]
        return np.concatenate(marks, axis=1)

    def _each_alone(self, write_count: int) -> np.ndarray:
        return np.eye(write_count, dtype=bool)[:, :, None].repeat(self.model.heads, axis=2)

    def _isolate(self, senders: Sequence[Sequence[int]], position: str) -> np.ndarray:
        """Give the variants that patch each set of senders, and hold all other heads at their position."""
        moved = self._mark([[head for head in heads if head != FROM_VECTOR] for heads in senders])
        held = self._mark([np.flatnonzero(self.heads.position == position)])
        with_vector = np.array([FROM_VECTOR in heads for heads in senders])
        return self._variants(moved, held, with_vector[:, None, None])

    def _left(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """Give [sets, rows]: the effect that is left when each set keeps its base values in the reference run."""
        held = self._mark(sets)
        if self.side == "after":
            variants = self._variants(np.zeros_like(held), held, with_vector=True)
            return self._effects(self.base_runs, self.base_tokens, self.writes, variants)
        writes = self._write_slots(self.donor_tokens, self.base_values)
        return self._effects(self.donor_runs, self.donor_tokens, writes, held)

    def _effects(
        self, runs: Reruns, tokens: Mapping[str, np.ndarray], writes: Sequence[Write], variants: np.ndarray
    ) -> np.ndarray:
        """Give [variants, rows]: the margin with the source, less that with the control or else the base's."""
        reference = self.reference
        if reference and reference.side == "before":
            (by_variant,) = runs.read(writes, variants, [Read("residual", reference.layer, tokens[reference.position])])
            vector_writes = [self._write_vector(reference, vectors) for vectors in by_variant]
            scores = self.base_runs.score(vector_writes, self._each_alone(len(variants)))
        else:
            scores = runs.score(writes, variants)
        margins = margin(scores, self.predicted).reshape(len(variants), -1, self.donor_count)
        baseline = self.unpatched if self.donor_count == 1 else margins[..., 1]
        return np.asarray(margins[..., 0] - baseline)


def _reachable_positions(positions: list[str], reference: Reference | None) -> list[str]:
    """Keep the positions on the reference's side of its own."""
    if reference is None:
        return positions
    index = positions.index(reference.position)
    return positions[: index + 1] if reference.side == "before" else positions[index:]


def _list_runs(sides: Sequence[Sequence[Query]]) -> tuple[list[Query], list[Query]]:
    """Give each run's base and its donor. A row's runs stand together, with the source's first."""
    bases, *donors = sides
    run_bases = [base for base in bases for _ in donors]
    run_donors = [donor for row_donors in zip(*donors, strict=True) for donor in row_donors]
    return run_bases, run_donors


def _find_tokens(queries: Mapping[str, list[Query]]) -> dict[str, np.ndarray]:
    return {position: np.array([query.site for query in runs]) for position, runs in queries.items()}


def choose_reference(model: LoadedModel, rows: CircuitRows, positions: Sequence[str], side: Side) -> Reference:
    """Find the layer and position at which the whole vector has the largest effect, less one standard error."""
    layers = list(range(max(1, model.layers - 1) if side == "after" else model.layers))  # no head follows the last
    scores = {}
    for position in positions:
        bases, donors = _list_runs(rows.queries[position])
        donor_count = len(rows.queries[position]) - 1
        patched = patch_vector(model, bases, donors, layers, unpatched=True)
        margins = margin(patched, np.repeat(rows.predicted, donor_count)).reshape(len(patched), -1, donor_count)
        baseline = margins[0, :, 0] if donor_count == 1 else margins[1:, :, 1]
        effects = pd.DataFrame(margins[1:, :, 0] - baseline)  # [layers, rows]
        for layer, score in zip(layers, effects.mean(axis=1) - effects.sem(axis=1).fillna(0), strict=True):
            scores[Reference(layer, position, side)] = score
    return max(scores, key=lambda reference: scores[reference])


def trace_wiring(patcher: HeadPatcher, heads: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Give the paths from these heads to the answer and to each other, as shares of the effect, the largest first.

    `heads` is as `list_heads` gives it. Under `after`, the reference's vector is a sender too, and has no `head`. A
    path stays at one token, so a key or a value is received at the sender's position.
    """
    senders = heads.sort_values("score", key=abs, ascending=False, kind="stable")[HEAD_COLUMNS]
    if patcher.reference and patcher.reference.side == "after":
        layer, position, _ = patcher.reference
        vector = pd.DataFrame({"layer": layer, "head": np.nan, "position": position}, index=[FROM_VECTOR])
        senders = pd.concat([vector, senders])

    paths = []
    effects = []
    end, end_position = patcher.end
    at_end = senders.index[senders.position == end_position].tolist()
    if end_position is not None and at_end:
        paths += [(*senders.loc[sender], end, np.nan, np.nan, end_position) for sender in at_end]
        effects.append(patcher.direct(at_end, end_position))

    receivers = _list_inputs(patcher.positions, heads, senders)
    traced = _strongest_inputs(patcher, receivers, senders)
    for position in patcher.positions:
        ends = [
            (sender, received)
            for received in traced
            if received.position == position
            for sender in _senders_below(senders, received)[:TRACED_SENDERS]
        ]
        if ends:
            effects.append(patcher.through([[sender] for sender, _ in ends], [received for _, received in ends]))
        for sender, received in ends:
            paths.append((*senders.loc[sender], received.component, received.layer, received.head, receivers[received]))

    table = pd.DataFrame(paths, columns=PATH_COLUMNS[:-3])
    shares = Estimate(np.nan, np.nan, np.nan)
    if effects:
        shares = estimate_share(np.concatenate(effects), patcher.effect, Bootstrap(patcher.groups, seed))
    table = _with_path_types(table.assign(**shares.named("share")))
    return table.sort_values("share", key=abs, ascending=False, kind="stable", ignore_index=True)


def _with_path_types(paths: pd.DataFrame) -> pd.DataFrame:
    numbers = dict.fromkeys(["layer", "head", "to_layer", "to_head"], "Int64")
    texts = dict.fromkeys(["position", "to", "to_position"], str)
    shares = dict.fromkeys(Estimate(0, 0, 0).named("share"), float)
    return paths.astype(numbers | texts | shares)


def _senders_below(senders: pd.DataFrame, received: HeadInput) -> list[int]:
    return list(senders.index[(senders.position == received.position) & (senders.layer < received.layer)])


def _list_inputs(positions: list[str], heads: pd.DataFrame, senders: pd.DataFrame) -> dict[HeadInput, str]:
    """List the heads' inputs that some sender can reach, each with the position of the head that it serves.

    A head has a query at its own position, and keys and values at the earlier ones too.
    """
    receivers: dict[HeadInput, str] = {}
    for layer, head, position in heads[HEAD_COLUMNS].itertuples(index=False):
        for component in HEAD_INPUTS:
            seen = [position] if component == "query" else positions[: positions.index(position) + 1]
            for seen_position in seen:
                receivers.setdefault(HeadInput(component, layer, head, seen_position), position)
    return {received: position for received, position in receivers.items() if _senders_below(senders, received)}


def _strongest_inputs(patcher: HeadPatcher, inputs: Collection[HeadInput], senders: pd.DataFrame) -> list[HeadInput]:
    """Find the TRACED_INPUTS through which all senders together have the largest effect, for or against."""
    if len(inputs) <= TRACED_INPUTS:
        return list(inputs)
    sizes: dict[HeadInput, float] = {}
    for position, position_senders in senders.groupby("position", sort=False):
        here = [received for received in inputs if received.position == position]
        if here:
            effects = patcher.through([position_senders.index.tolist()] * len(here), here)
            sizes.update(zip(here, np.abs(effects.mean(axis=1)), strict=True))
    return sorted(sizes, key=lambda received: -sizes[received])[:TRACED_INPUTS]


def search_circuit(
    model: LoadedModel,
    choosing: CircuitRows,
    held_out: CircuitRows,
    settings: CircuitSettings,
    seed: int,
    reference: Reference | None = None,
    positions: Collection[str] | None = None,
) -> Circuit:
    """Choose a circuit and its size on the `choosing` rows, among the heads at these positions.

    Its effect, curve and paths are measured on the `held_out` rows. The heads' own scores are the choosing rows'.
    """
    model = in_float32(model)
    progress = Progress("circuit", total=3)  # choosing, measuring and tracing
    patcher = HeadPatcher(model, choosing, reference)
    choice = choose(patcher, patcher.candidates(positions), settings, seed)
    progress.advance(3 if choice is None else 1)
    summary = _summarise_nothing(settings, reference, len(choosing.groups))
    if choice is None:
        summary |= estimate_effect(patcher.effect, patcher.groups, seed).named("effect")
        return _without_heads(summary)

    patcher = HeadPatcher(model, held_out, reference)
    effect = estimate_effect(patcher.effect, patcher.groups, seed)
    curve = tabulate_curve(measure(patcher, choice, settings, seed), patcher.groups, seed)
    figures = curve[curve.chosen].iloc[0].drop("chosen")
    progress.advance()

    heads = list_heads(choice)
    paths = trace_wiring(patcher, heads, seed)
    progress.advance()
    summary |= {
        "outcome": decide_outcome(choice, effect, figures, settings.share),
        "members": name_heads(heads[heads.member]),
        "opposing": name_heads(heads[~heads.member & (heads.score < 0)].iloc[::-1]),
        **effect.named("effect"),
        **figures.to_dict(),
        "sufficiency_choosing": choice.sufficiency,
        "n": len(held_out.groups),
    }
    return Circuit(pd.DataFrame([summary]), heads.reset_index(drop=True), curve, paths)


def _name_estimates(names: Sequence[str]) -> dict[str, float]:
    """Give the columns of these estimates, with nothing in them."""
    unknown = Estimate(np.nan, np.nan, np.nan)
    return {column: value for name in names for column, value in unknown.named(name).items()}


def _summarise_nothing(settings: CircuitSettings, reference: Reference | None, choosing_rows: int) -> dict[str, Any]:
    """Give all of a summary's columns, as they are where no circuit is sought."""
    return {
        "outcome": NO_EFFECT,
        "size": 0,
        "members": "",
        "opposing": "",
        **_name_estimates(["effect", *MEASURES]),
        "sufficiency_choosing": np.nan,
        "share": settings.share,
        "most": settings.most,
        "through_layer": np.nan if reference is None else float(reference.layer),
        "through_position": "" if reference is None else reference.position,
        "side": "" if reference is None else reference.side,
        "n": 0,
        "n_choosing": choosing_rows,
    }


def _without_heads(summary: Mapping[str, Any]) -> Circuit:
    """Give a circuit whose other tables have their columns and no rows."""
    head = {"layer": 0, "head": 0, "position": "", "place": 0}
    head |= {"alone": 0.0, "lost": 0.0, "score": 0.0, "member": False, "rank": 0}
    point = {"size": 0, "chosen": False, **_name_estimates(MEASURES)}
    paths = _with_path_types(pd.DataFrame(columns=PATH_COLUMNS))
    return Circuit(pd.DataFrame([summary]), pd.DataFrame([head])[:0], pd.DataFrame([point])[:0], paths)
