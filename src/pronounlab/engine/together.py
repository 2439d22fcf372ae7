"""Patching several sites in one run, at any layers, tokens and components.

A row is a query. A *write* overwrites one component of one layer, at some tokens of every row. A *variant* is a run in
which some of the writes are made, each for some of its heads. Variants share their work in three ways:

- The tokens before a variant's first write are recorded once.
- Variants that make the same writes up to some layer are one run up to there, as `forking` shows.
- A variant that only reads activations stops at their layer and, where it can, at their token.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, retry_on_out_of_memory, take, until_it_fits
from pronounlab.engine.forking import PASSES_HELD, Fork, overwrite_heads, plan_forks
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.ragged import Ragged, find_starts, ranges
from pronounlab.engine.recording import Recording, recordings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.sites import ROWS_PER_PAIR, Activation, hooked_at, mix_attention
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress


class Write(NamedTuple):
    """Says what replaces one component of one layer."""

    component: Activation
    layer: int
    heads: np.ndarray  # [heads], true for those that are replaced. Any other component counts as one head.
    tokens: Ragged  # each row's indices in its context, in ascending order
    vectors: Tensor  # [all rows' tokens, size]


class Read(NamedTuple):
    """Asks for one component of one layer, at one token of every row, as any writes there leave it."""

    component: Activation
    layer: int
    tokens: np.ndarray  # [rows]


class Span(NamedTuple):
    """The tokens of each row that run again: from `first` to `last`, or without that on to the options."""

    first: np.ndarray  # [rows]
    last: np.ndarray | None = None

    def cut(self, queries: Sequence[Query]) -> list[Query]:
        """Give the queries whose tokens from the site on are just these."""
        started = [query._replace(site=int(first)) for query, first in zip(queries, self.first, strict=True)]
        if self.last is None:
            return started
        # An option of one token adds nothing to what runs.
        return [
            query._replace(context=query.context[: last + 1], options=tuple(option[:1] for option in query.options))
            for query, last in zip(started, self.last, strict=True)
        ]

    def holds(self, tokens: Ragged) -> bool:
        """Say whether all these tokens of every row lie within the span."""
        indices, rows = tokens.take(np.arange(len(self.first)))
        is_in_time = self.last is None or (indices <= self.last[rows]).all()
        return bool(is_in_time and (indices >= self.first[rows]).all())


class _Group(NamedTuple):
    """Names some rows whose variants climb the model together."""

    recording: Recording
    recorded_rows: np.ndarray  # their numbers in the recording
    rows: np.ndarray  # their numbers among the queries
    first_tokens: np.ndarray  # for each, the index in its context of the first token that runs again


class Reruns:
    """Runs the same queries again and again, under variants of writes.

    Each variant runs the shortest of the `spans` that holds its writes and reads. The first span must hold them all.
    One recording serves all spans and calls, if it fits the `budget_fraction` of the model's memory budget. A caller
    who has that recording already gives it as `recorded`.

    In both methods, `variants` is [variants, writes, heads], and marks the heads for which each write is made. A
    component without heads goes by the first. Where two writes overlap, the later one holds.
    """

    def __init__(
        self,
        model: LoadedModel,
        queries: Sequence[Query],
        spans: Sequence[Span],
        budget_fraction: float = 1,
        recorded: Recording | None = None,
    ) -> None:
        self.model = model
        self.spans = spans
        self.budget_fraction = budget_fraction
        self.row_count = len(queries)
        #: The queries as each span cuts them.
        self.queries = [span.cut(queries) for span in spans]
        self.token_counts = [sum(len(query.context) - query.site for query in cut) for cut in self.queries]
        if recorded is None:
            every_query = [query for cut in self.queries for query in cut]
            recorded = Recording(model, every_query, [EMBEDDINGS])
        self._recording: Recording | None = recorded

    @property
    def recording(self) -> Recording | None:
        """The recording of one span's queries after another's, or None once it does not fit."""
        if self._recording is not None and self._recording.nbytes > self.model.budget * self.budget_fraction:
            self._recording = None
        return self._recording

    def score(self, writes: Sequence[Write], variants: np.ndarray) -> np.ndarray:
        """Return the [variants, rows, options] log-probabilities."""
        (scores,) = until_it_fits(self.model, partial(self._run, writes, variants, reads=()))
        return check_finite(self.model, scores.cpu().double().numpy())

    def read(self, writes: Sequence[Write], variants: np.ndarray, reads: Sequence[Read]) -> list[Tensor]:
        """Return the activations of each read, as [variants, rows, size]."""
        return until_it_fits(self.model, partial(self._run, writes, variants, reads))

    @torch.no_grad()
    def _run(self, writes: Sequence[Write], variants: np.ndarray, reads: Sequence[Read]) -> list[Tensor]:
        """Return what the reads find, or without any the scores. Each is [variants, rows, size]."""
        span_of_variant = self._choose_spans(writes, variants, reads)
        spans = np.unique(span_of_variant)
        members = [np.flatnonzero(span_of_variant == span) for span in spans]
        top = max(read.layer for read in reads) if reads else self.model.layers - 1
        climbs = [_Climb(writes, variants[chosen], reads, top) for chosen in members]
        progress = Progress("patching", self.row_count * sum(climb.block_runs for climb in climbs))

        by_span = []
        for span, climb in zip(spans, climbs, strict=True):
            parts = [climb.run(group, progress) for group in self._group_rows(span, climb.variant_count)]
            by_span.append([torch.cat(outputs, dim=1) for outputs in zip(*parts, strict=True)])
        return [in_order(outputs, members) for outputs in zip(*by_span, strict=True)]

    def _choose_spans(self, writes: Sequence[Write], variants: np.ndarray, reads: Sequence[Read]) -> np.ndarray:
        """Give each variant the number of its span."""
        is_made = np.asarray(variants.any(axis=2))
        costs = np.full((len(variants), len(self.spans)), np.inf)
        for number, span in enumerate(self.spans):
            serves_reads = all(span.holds(one_each(read.tokens)) for read in reads) if reads else span.last is None
            if serves_reads:
                is_outside = np.array([not span.holds(write.tokens) for write in writes], bool)
                costs[~is_made[:, is_outside].any(axis=1), number] = self.token_counts[number]
        return np.asarray(costs.argmin(axis=1))

    def _group_rows(self, span: int, variant_count: int) -> Iterator[_Group]:
        """Yield the rows in order, in groups whose variants can wait between two blocks."""
        first_tokens = self.spans[span].first
        for recording, recorded_rows, rows in self._recorded(span):
            waiting_tokens = variant_count * recording.suffix.lengths[recorded_rows].sum()
            group_count = math.ceil(waiting_tokens / (PASSES_HELD * self.model.tokens_per_batch))
            for part in np.array_split(np.arange(len(rows)), min(group_count, len(rows))):
                yield _Group(recording, recorded_rows[part], rows[part], first_tokens[rows[part]])

    def _recorded(self, span: int) -> Iterator[tuple[Recording, np.ndarray, np.ndarray]]:
        """Yield the kept recording, or else new ones of a span's queries, each with rows as a `_Group` has them."""
        kept = self.recording
        if kept is not None:
            rows = np.arange(self.row_count)
            yield kept, span * self.row_count + rows, rows
            return
        chunks = recordings(self.model, self.queries[span], [EMBEDDINGS], budget_fraction=self.budget_fraction)
        for rows, recording in chunks:
            yield recording, np.arange(len(rows)), rows


class _Climb:
    """Takes some variants through the blocks up to `top`, one block at a time."""

    def __init__(self, writes: Sequence[Write], variants: np.ndarray, reads: Sequence[Read], top: int) -> None:
        self.reads = reads
        self.variant_count = len(variants)
        #: For each layer, the writes that some variant makes there. A fork's marks are [runs, those writes, heads].
        self.writes_by_layer: list[list[Write]] = []

        is_made = np.asarray(variants.any(axis=(0, 2)))
        marks_by_layer = []
        for layer in range(top + 1):
            made = [number for number, write in enumerate(writes) if write.layer == layer and is_made[number]]
            self.writes_by_layer.append([writes[number] for number in made])
            marks_by_layer.append(variants[:, made])
        self.forks = plan_forks(marks_by_layer)
        self.block_runs = sum(len(fork.parents) for fork in self.forks)

    def run(self, group: _Group, progress: Progress) -> list[Tensor]:
        """Return what each read finds in the group's rows, or without any the scores, as [variants, rows, size]."""
        found: dict[int, Tensor] = {}
        output = None
        for layer in range(len(self.forks)):
            output, found_here = self._run_block(group, layer, output, progress)
            found |= found_here
        if self.reads:
            return [found[number] for number in range(len(self.reads))]
        assert output is not None
        return [_by_variant(output, self.forks[-1])]

    def _run_block(
        self, group: _Group, layer: int, below: Tensor | None, progress: Progress
    ) -> tuple[Tensor, dict[int, Tensor]]:
        """Take every run of the group's rows through one block, from the output of the block `below`.

        Returns the block's output, [runs * tokens, width], or at the end of a climb without reads the scores,
        [runs * rows, options]. With it comes what each read at this layer finds, by the read's number.
        """
        model = group.recording.model
        fork = self.forks[layer]
        lengths = group.recording.suffix.lengths[group.recorded_rows]
        gives_scores = layer == model.layers - 1 and not self.reads
        # Every run takes every row. An entry is a run and a member of the group.
        entry_runs, entry_members = np.divmod(np.arange(len(fork.parents) * len(group.rows)), len(group.rows))

        read_parts: dict[int, list[Tensor]] = {
            number: [] for number, read in enumerate(self.reads) if read.layer == layer
        }
        outputs = []
        batch_entries = []
        batch_tokens = []
        for entries, batch in group.recording.batches(group.recorded_rows[entry_members]):
            runs = entry_runs[entries]
            members = entry_members[entries]
            rows = group.rows[members]
            origins = find_starts(lengths[members]) - group.first_tokens[members]
            residual = None
            if below is not None:
                residual = take(below, 0, _locate_tokens(fork.parents[runs], members, lengths))[None]

            with ExitStack() as hooks:
                for number, write in enumerate(self.writes_by_layer[layer]):
                    hooks.enter_context(_writing(model, write, rows, origins, fork.marks[runs, number]))
                for number, parts in read_parts.items():
                    read = self.reads[number]
                    keep = partial(_keep, parts, origins + read.tokens[rows])
                    hooks.enter_context(hooked_at(model, read.component, {layer: keep}))
                outputs.append(batch.finish(layer - 1, residual) if gives_scores else batch.advance(layer, residual)[0])
            batch_entries.append(entries)
            batch_tokens.append(_locate_tokens(runs, members, lengths))
            progress.advance(len(entries))

        found = {number: _by_variant(in_order(parts, batch_entries), fork) for number, parts in read_parts.items()}
        return in_order(outputs, batch_entries if gives_scores else batch_tokens), found


def _locate_tokens(runs: np.ndarray, rows: np.ndarray, suffix_lengths: np.ndarray) -> np.ndarray:
    """Return where the tokens of each (runs[i], rows[i]) stand in a block's output.

    That is ordered by run and then by row. If the rows have 2 and 3 tokens, a run has 5, and so row
    1 of run 1 is at [7, 8, 9].
    """
    starts = runs * suffix_lengths.sum() + find_starts(suffix_lengths)[rows]
    places, _ = ranges(starts, suffix_lengths[rows])
    return places


def _by_variant(by_entry: Tensor, fork: Fork) -> Tensor:
    """Turn [runs * rows, size] into [variants, rows, size], in which each variant has what its run gave."""
    by_run = by_entry.unflatten(0, (len(fork.parents), -1))
    return take(by_run, 0, fork.run_of_variant)


def one_each(tokens: np.ndarray) -> Ragged:
    """Turn [rows] indices into rows of one token each."""
    return Ragged(tokens, starts=np.arange(len(tokens)), lengths=np.ones(len(tokens), int))


def write_together(model: LoadedModel, bases: Sequence[Query], patches: Sequence[Sequence[Write]]) -> np.ndarray:
    """Return [1 + patches, rows, options] log-probabilities: without any write, and with each patch's writes."""
    writes = [write for patch in patches for write in patch]
    patch_of_write = np.repeat(np.arange(len(patches)), [len(patch) for patch in patches])
    variants = np.zeros((1 + len(patches), len(writes), model.heads), bool)
    variants[1 + patch_of_write, np.arange(len(writes))] = True

    first_tokens = np.array([write.tokens.values[write.tokens.starts] for write in writes])  # [writes, rows]
    starts = [first_tokens.min(axis=0)]
    starts += [first_tokens[patch_of_write == patch].min(axis=0) for patch in range(len(patches))]
    spans = [Span(first) for first in np.unique(starts, axis=0)]  # which sorts the earliest first
    return Reruns(model, bases, spans).score(writes, variants)


@retry_on_out_of_memory
@torch.no_grad()
def attend_after_writes(
    model: LoadedModel,
    bases: Sequence[Query],
    sources: Sequence[Query],
    writes: Sequence[Write],
    layer: int,
    tokens: Ragged,
) -> Tensor:
    """Return a layer's heads' outputs at each row's `tokens`, [all rows' tokens, heads * head size].

    They are softmax(q_source K_source^T) V_base, with the base's values as the `writes` leave them: those to lower
    layers, and those to this layer's values.
    """
    length = max(len(base.context) for base in bases)
    rows_per_pass = max(1, model.tokens_per_batch // (ROWS_PER_PAIR * length))

    outputs = []
    for start in range(0, len(bases), rows_per_pass):
        rows = np.arange(start, min(start + rows_per_pass, len(bases)))
        # Each text is cut or filled up to one length. What follows a token cannot affect it.
        base_tokens = np.array([np.resize(bases[row].context, length) for row in rows.tolist()])
        source_tokens = np.array([np.resize(sources[row].context, length) for row in rows.tolist()])
        # The bases come first in the batch, and the mixes last.
        origins = np.arange(len(rows)) * length
        mix_origins = origins + (ROWS_PER_PAIR - 1) * len(rows) * length
        every_head = np.ones((len(rows), model.heads), bool)
        indices, owners = tokens.take(rows)
        with ExitStack() as hooks:
            for write in writes:
                if write.layer < layer:
                    hooks.enter_context(_writing(model, write, rows, origins, every_head))
                elif write.layer == layer and write.component == "value":
                    hooks.enter_context(_writing(model, write, rows, mix_origins, every_head))
            outputs.append(mix_attention(model, base_tokens, source_tokens, origins[owners] + indices)[layer])
    return torch.cat(outputs)


@contextmanager
def _writing(
    model: LoadedModel, write: Write, rows: np.ndarray, origins: np.ndarray, marks: np.ndarray
) -> Iterator[None]:
    """Make a write in a pass over these rows, in whose flattened tokens token t of rows[i] is at origins[i] + t.

    `marks` is [rows, heads], and says for which heads each row gets it.
    """
    heads = marks[:, : len(write.heads)] & write.heads
    written = np.flatnonzero(heads.any(axis=1))
    if len(written) == 0:
        yield
        return
    entries, owners = write.tokens.locate(rows[written])
    places = origins[written][owners] + write.tokens.values[entries]
    hook = overwrite_heads(places, heads[written][owners], take(write.vectors, 0, entries))
    with hooked_at(model, write.component, {write.layer: hook}):
        yield


def _keep(found: list[Tensor], places: np.ndarray, activations: Tensor) -> None:
    """Serve as a hook that adds the activations at these places, [places, size], to a list."""
    found.append(take(activations[0], 0, places))
