"""Running pairs of a base and a source, with an intervention on the residual stream."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, take
from pronounlab.engine.memory import until_it_fits
from pronounlab.engine.recording import KEYS_PER_TOKEN, Intervention, Recording, recordings
from pronounlab.engine.scoring import finite
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.memory import backward_bytes
from pronounlab.progress import note

Served = TypeVar("Served", bound=Intervention, contravariant=True)


class Engine(Protocol[Served]):
    """Pairs of a base and a source, at one layer of one model."""

    model: LoadedModel

    def run(self, rows: np.ndarray, swap: Served) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Batches of (indices in `rows`, their options' log-probabilities), differentiable in `swap`."""


class RecordedPairs:
    """Keeps the recording of as many pairs as its share of the budget allows, and records the rest when they are due.

    One recording serves all of its layers.
    """

    KEPT = 0.875  # of its share

    def __init__(
        self,
        model: LoadedModel,
        bases: Sequence[Query],
        sources: Sequence[Query],
        layers: Sequence[int],
        share: float = 1,
    ) -> None:
        self.model, self.bases, self.sources, self.layers, self.share = model, bases, sources, layers, share
        self._keep()

    def _keep(self) -> None:
        self.budget = self.model.budget
        _, self.kept = next(recordings(self.model, self.bases, self.layers, self.sources, self.share * self.KEPT))
        self.noted = False

    def _note_the_rest(self) -> None:
        whole = Recording(self.model, self.bases, self.layers, self.sources)
        needed, self.noted = math.ceil(whole.nbytes / (self.share * self.KEPT) / 1e6), True
        note(
            f"  {len(whole) - len(self.kept):,} of {len(whole):,} rows are recorded again at each use, which is slow."
            f" A `recording_mb` of {needed} would keep them all."
        )

    def split(self, rows: np.ndarray, layer: int) -> Iterator[tuple[np.ndarray, Recording, np.ndarray]]:
        """Indices in `rows`, a recording of those, and its own numbers for them."""
        if self.model.budget != self.budget:
            self._keep()
        kept, rest = np.flatnonzero(rows < len(self.kept)), np.flatnonzero(rows >= len(self.kept))
        if len(rest) and not self.noted:
            self._note_the_rest()
        if len(kept):
            yield kept, self.kept, rows[kept]
        distinct, places = np.unique(rows[rest], return_inverse=True)
        bases, sources = ([queries[row] for row in distinct] for queries in (self.bases, self.sources))
        for chunk, recording in recordings(self.model, bases, [layer], sources, self.share * (1 - self.KEPT)):
            here = (chunk[0] <= places) & (places <= chunk[-1])
            yield rest[here], recording, places[here] - chunk[0]


class FastEngine:
    SAMPLE = 64  # rows

    def __init__(self, pairs: RecordedPairs, layer: int) -> None:
        self.model, self.pairs, self.layer = pairs.model, pairs, layer

    @property
    def kept(self) -> Recording:
        return self.pairs.kept

    @cached_property
    def token_bytes(self) -> float:
        """What the backward pass holds for each token of a pass, as planned for one of rows from all over."""
        rows = np.linspace(0, len(self.kept) - 1, min(len(self.kept), self.SAMPLE), dtype=int)
        indices, batch = next(self.kept.batches(rows))
        model, size = self.model, batch.layout.size(len(np.unique(self.kept.reads.take(rows[indices])[0][0])))
        held = backward_bytes(model.shape, model.network.dtype.itemsize, model.layers - 1 - self.layer, size)
        return held / len(indices) / self.row_tokens

    @property
    def row_tokens(self) -> float:
        """How much of a pass a row takes."""
        return float(np.maximum(self.kept.suffix.lengths, self.kept.prefix.lengths / KEYS_PER_TOKEN).mean())

    def run(self, rows: np.ndarray, swap: Intervention) -> Iterator[tuple[np.ndarray, Tensor]]:
        return self._run(rows, lambda _: swap)

    def run_each(
        self, rows: np.ndarray, swaps: Sequence[Intervention], owners: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """As `run`, with `swaps[owners[i]]` for `rows[i]`."""
        return self._run(rows, lambda indices: partial(_edit_each, swaps, owners[indices]))

    def differences(self, rows: np.ndarray) -> Tensor:
        """[rows, width]: each source's vector less its base's."""
        parts = [
            (places, recording.differences(self.layer, own))
            for places, recording, own in self.pairs.split(rows, self.layer)
        ]
        return in_order([part for _, part in parts], [places for places, _ in parts])

    def _run(self, rows: np.ndarray, edit: Callable[[np.ndarray], Intervention]) -> Iterator[tuple[np.ndarray, Tensor]]:
        tokens = self.model.tokens_per_batch
        if torch.is_grad_enabled():
            tokens = max(1, min(tokens, int(self.model.room / self.token_bytes)))
        for places, recording, own in self.pairs.split(rows, self.layer):
            for indices, batch in recording.batches(own, tokens):
                yield places[indices], batch.resume(self.layer, edit(places[indices]))


def _edit_each(edits: Sequence[Intervention], owners: np.ndarray, base: Tensor, source: Tensor) -> Tensor:
    order, (present, counts) = owners.argsort(kind="stable"), np.unique(owners, return_counts=True)
    bases, sources = (take(x, 0, order).split(counts.tolist()) for x in (base, source))
    edited = [edits[owner](*pair).to(base) for owner, *pair in zip(present, bases, sources, strict=True)]
    return in_order(edited, [order])


@torch.no_grad()
def evaluate(engine: Engine[Served], rows: np.ndarray, swap: Served) -> np.ndarray:
    """[rows, options] log-probabilities."""
    indices, scores = zip(*until_it_fits(engine.model, lambda: list(engine.run(rows, swap))), strict=True)
    return finite(engine.model, in_order(scores, indices).cpu().numpy())


@torch.no_grad()
def evaluate_each(engine: FastEngine, runs: Sequence[tuple[np.ndarray, Intervention]]) -> list[np.ndarray]:
    """As `evaluate` for each of the rows and their intervention, in shared passes."""
    sizes = [len(rows) for rows, _ in runs]
    arguments = (
        np.concatenate([rows for rows, _ in runs]),
        [swap for _, swap in runs],
        np.repeat(range(len(runs)), sizes),
    )
    indices, scores = zip(*until_it_fits(engine.model, lambda: list(engine.run_each(*arguments))), strict=True)
    return np.split(finite(engine.model, in_order(scores, indices).cpu().numpy()), np.cumsum(sizes)[:-1])
