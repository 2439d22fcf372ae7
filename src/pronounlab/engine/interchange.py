"""Running pairs of a base and a source, with an intervention on the residual stream."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, take, until_it_fits
from pronounlab.engine.recording import KEYS_PER_TOKEN, Intervention, Recording, recordings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.memory import MEGABYTE, backward_bytes
from pronounlab.progress import Progress, note

#: The kind of intervention that an engine can run.
Served = TypeVar("Served", bound=Intervention, contravariant=True)
#: For each pass, the indices of its rows among those asked for, and their [rows, options]
#: log-probabilities.
ScoredBatches = Iterator[tuple[np.ndarray, Tensor]]

#: So much of the pairs' memory budget holds a lasting recording. The rest holds passing ones.
KEPT_FRACTION = 0.875
#: So many rows are packed to measure the memory of a backward pass.
SAMPLED_ROWS = 64


class Engine(Protocol[Served]):
    """Runs pairs of a base and a source, with an intervention at one layer of one model."""

    model: LoadedModel

    def run(self, rows: np.ndarray, swap: Served) -> ScoredBatches:
        """Score the options of the pairs `rows`, a pass at a time. Gradients reach `swap`."""


class RecordedRows(NamedTuple):
    """Says where some of the rows that were asked for are recorded."""

    places: np.ndarray  # their indices among the rows that were asked for
    recording: Recording
    rows: np.ndarray  # their numbers within the recording


class RecordedPairs:
    """Keeps a recording of as many pairs as fit, and records the others again whenever they are due.

    It uses `budget_fraction` of the model's memory budget. One recording serves all the `layers`.
    """

    def __init__(
        self,
        model: LoadedModel,
        bases: Sequence[Query],
        sources: Sequence[Query],
        layers: Sequence[int],
        budget_fraction: float = 1,
    ) -> None:
        self.model = model
        self.bases = bases
        self.sources = sources
        self.layers = layers
        self.kept_fraction = budget_fraction * KEPT_FRACTION
        self.passing_fraction = budget_fraction * (1 - KEPT_FRACTION)
        self._keep_first_rows()

    def _keep_first_rows(self) -> None:
        self.planned_budget = self.model.budget
        _, self.kept = next(recordings(self.model, self.bases, self.layers, self.sources, self.kept_fraction))
        self.has_noted_the_rest = False

    def split(self, rows: np.ndarray, layer: int) -> Iterator[RecordedRows]:
        """Yield the `rows` in parts, each with a recording from which it can resume at `layer`."""
        if self.model.budget != self.planned_budget:  # memory has run out since
            self._keep_first_rows()
        is_kept = rows < len(self.kept)
        kept_places = np.flatnonzero(is_kept)
        other_places = np.flatnonzero(~is_kept)
        if len(other_places) and not self.has_noted_the_rest:
            self._note_the_rest()
        if len(kept_places):
            yield RecordedRows(kept_places, self.kept, rows[kept_places])

        # The other rows are recorded now, for this layer alone, and only once if they repeat.
        distinct_rows, numbers = np.unique(rows[other_places], return_inverse=True)
        bases = [self.bases[row] for row in distinct_rows]
        sources = [self.sources[row] for row in distinct_rows]
        for chunk, recording in recordings(self.model, bases, [layer], sources, self.passing_fraction):
            in_chunk = (chunk[0] <= numbers) & (numbers <= chunk[-1])
            yield RecordedRows(other_places[in_chunk], recording, numbers[in_chunk] - chunk[0])

    def _note_the_rest(self) -> None:
        whole = Recording(self.model, self.bases, self.layers, self.sources)
        needed_megabytes = math.ceil(whole.nbytes / self.kept_fraction / MEGABYTE)
        self.has_noted_the_rest = True
        store = self.model.store
        how = "recorded again" if store is None or store.is_read_only else "read from the disk"
        note(
            f"  {len(whole) - len(self.kept):,} of {len(whole):,} rows are {how} at each use, which is slow."
            f" A `recording_mb` of {needed_megabytes} would keep them all."
        )


class FastEngine:
    """An `Engine` that resumes each base from its recording, at the layer of the intervention."""

    def __init__(self, pairs: RecordedPairs, layer: int) -> None:
        self.model = pairs.model
        self.pairs = pairs
        self.layer = layer

    @property
    def row_tokens(self) -> float:
        """The mean number of tokens that a row counts for in a pass, by its suffix or by its keys."""
        kept = self.pairs.kept
        return float(np.maximum(kept.suffix.lengths, kept.prefix.lengths / KEYS_PER_TOKEN).mean())

    @cached_property
    def token_bytes(self) -> float:
        """The bytes that a backward pass holds for each token, in a pass of evenly spaced rows."""
        model = self.model
        kept = self.pairs.kept
        sample = np.linspace(0, len(kept) - 1, min(len(kept), SAMPLED_ROWS), dtype=int)
        _, batch = next(kept.batches(sample))

        (read_nodes, _, _), _ = kept.reads.take(batch.rows)
        pass_size = batch.layout.size(reads=len(np.unique(read_nodes)))
        blocks_above = model.layers - 1 - self.layer
        pass_bytes = backward_bytes(model.shape, model.network.dtype.itemsize, blocks_above, pass_size)
        return pass_bytes / len(batch.rows) / self.row_tokens

    def run(self, rows: np.ndarray, swap: Intervention) -> ScoredBatches:
        """Score the options of the pairs `rows`, a pass at a time. Gradients reach `swap`."""
        return self._run(rows, lambda places: swap)

    def run_each(self, rows: np.ndarray, swaps: Sequence[Intervention], owners: np.ndarray) -> ScoredBatches:
        """Score as `run` does, with the intervention `swaps[owners[i]]` for `rows[i]`."""
        return self._run(rows, lambda places: partial(_swap_each, swaps, owners[places]))

    def differences(self, rows: np.ndarray) -> Tensor:
        """Return [rows, width]: each source's vector at its site, less its base's."""
        differences = []
        places = []
        for part in self.pairs.split(rows, self.layer):
            differences.append(part.recording.differences(self.layer, part.rows))
            places.append(part.places)
        return in_order(differences, places)

    def _run(self, rows: np.ndarray, choose_swap: Callable[[np.ndarray], Intervention]) -> ScoredBatches:
        """Run the passes. `choose_swap` gives a pass's intervention from its indices in `rows`."""
        tokens = self.model.tokens_per_batch
        if torch.is_grad_enabled():
            tokens = self.model.tokens_per_backward_pass(self.token_bytes)
        for part in self.pairs.split(rows, self.layer):
            for indices, batch in part.recording.batches(part.rows, tokens):
                places = part.places[indices]
                yield places, batch.resume(self.layer, choose_swap(places))


def _swap_each(swaps: Sequence[Intervention], owners: np.ndarray, base: Tensor, source: Tensor) -> Tensor:
    """Apply `swaps[owners[i]]` to row i of `base` and `source`, with one call of each swap."""
    order = owners.argsort(kind="stable")
    distinct_owners, row_counts = np.unique(owners, return_counts=True)
    base_groups = take(base, 0, order).split(row_counts.tolist())
    source_groups = take(source, 0, order).split(row_counts.tolist())
    swapped = [
        swaps[owner](base_group, source_group).to(base)
        for owner, base_group, source_group in zip(distinct_owners, base_groups, source_groups, strict=True)
    ]
    return in_order(swapped, [order])


@torch.no_grad()
def evaluate(engine: Engine[Served], rows: np.ndarray, swap: Served) -> np.ndarray:
    """Return the [rows, options] log-probabilities of the pairs `rows` under the intervention."""
    return _collect_scores(engine.model, lambda: engine.run(rows, swap), len(rows))


@torch.no_grad()
def evaluate_each(engine: FastEngine, runs: Sequence[tuple[np.ndarray, Intervention]]) -> list[np.ndarray]:
    """Return what `evaluate` would for each run's rows and intervention, but from shared passes."""
    all_rows = np.concatenate([rows for rows, _ in runs])
    swaps = [swap for _, swap in runs]
    row_counts = [len(rows) for rows, _ in runs]
    owners = np.repeat(range(len(runs)), row_counts)
    scores = _collect_scores(engine.model, lambda: engine.run_each(all_rows, swaps, owners), len(all_rows))
    return np.split(scores, np.cumsum(row_counts)[:-1])


def _collect_scores(model: LoadedModel, run: Callable[[], ScoredBatches], row_count: int) -> np.ndarray:
    """Take all the passes of `run`, again if memory runs out, and put their rows back in order."""

    def take_passes() -> Tensor:
        progress = Progress("evaluating", row_count)
        places = []
        scores = []
        for batch_places, batch_scores in run():
            places.append(batch_places)
            scores.append(batch_scores)
            progress.advance(len(batch_places))
        return in_order(scores, places)

    return check_finite(model, until_it_fits(model, take_passes).cpu().numpy())
