"""Interchange in a rotated subspace of the residual stream."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, take
from pronounlab.engine.memory import until_it_fits
from pronounlab.engine.recording import KEYS_PER_TOKEN, Intervention, Recording, recordings
from pronounlab.engine.rotations import Factored
from pronounlab.engine.scoring import finite
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import Model
from pronounlab.models.memory import backward_bytes

SMALLEST_BOUNDARY = 0.001
Served = TypeVar("Served", bound=Intervention, contravariant=True)


@dataclass(frozen=True)
class SubspaceIntervention:
    """Boundless DAS (Trinley et al., Eq. 1 and 2), always in float32. No temperature means the hard mask."""

    rotation: Tensor  # R, [width, width]
    boundary: Tensor  # b, [1]: the share of the dimensions that is swapped
    temperature: float | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], device: torch.device) -> "SubspaceIntervention":
        return cls(torch.tensor(arrays["rotation"], device=device), torch.tensor(arrays["boundary"], device=device))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The matrix itself: the trained tensor alone would restore another rotation."""
        return {"rotation": self.rotation.cpu().numpy(), "boundary": self.boundary.cpu().numpy()}

    @property
    def dimensions(self) -> int:
        return math.ceil(float(self.boundary.detach().clamp(SMALLEST_BOUNDARY, 1) * len(self.rotation)))

    @property
    def collapsed(self) -> bool:
        """At the clamp, the boundary gets no gradient from the model and cannot come back."""
        return bool(self.boundary <= SMALLEST_BOUNDARY)

    def __call__(self, base: Tensor, source: Tensor) -> Tensor:
        return interchange(self.rotation, self.boundary, self.temperature, base, source)

    def complement(self, base: Tensor, source: Tensor) -> Tensor:
        """The interchange of all other dimensions."""
        return self(source, base)


def interchange(
    rotation: Tensor | Factored, boundary: Tensor, temperature: float | None, base: Tensor, source: Tensor
) -> Tensor:
    """Eq. 1 and 2, on [rows, width] vectors."""
    base, source = base.to(boundary), source.to(boundary)
    return base + ((source - base) @ rotation * mask(len(rotation), boundary, temperature)) @ rotation.T


def mask(width: int, boundary: Tensor, temperature: float | None) -> Tensor:
    index = torch.arange(width, dtype=torch.float32, device=boundary.device)
    edge = boundary.clamp(SMALLEST_BOUNDARY, 1) * width
    if temperature is None:
        return (index < edge) * torch.where(index == 0, 0.5, 1.0)
    return torch.sigmoid(index / temperature) * torch.sigmoid((edge - index) / temperature)


class Engine(Protocol[Served]):
    """Pairs of a base and a source, at one layer of one model."""

    model: Model

    def run(self, rows: np.ndarray, swap: Served) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Batches of (indices in `rows`, their options' log-probabilities), differentiable in `swap`."""


class FastEngine:
    """Keeps the recording of as many pairs as the budget allows, and records the rest when they are due."""

    KEPT = 0.875  # of the budget
    SAMPLE = 64  # rows

    def __init__(self, model: Model, bases: Sequence[Query], sources: Sequence[Query], layer: int) -> None:
        self.model, self.bases, self.sources, self.layer = model, bases, sources, layer
        self._keep()

    def _keep(self) -> None:
        self.budget = self.model.budget
        _, self.kept = next(recordings(self.model, self.bases, [self.layer], self.sources, self.KEPT))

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

    def _run(self, rows: np.ndarray, edit: Callable[[np.ndarray], Intervention]) -> Iterator[tuple[np.ndarray, Tensor]]:
        if self.model.budget != self.budget:
            self._keep()
        tokens = self.model.tokens_per_batch
        if torch.is_grad_enabled():
            tokens = max(1, min(tokens, int(self.model.room / self.token_bytes)))
        for places, recording, own in self._record(rows):
            for indices, batch in recording.batches(own, tokens):
                yield places[indices], batch.resume(self.layer, edit(places[indices]))

    def _record(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Recording, np.ndarray]]:
        """Indices in `rows`, a recording of those, and its own numbers for them."""
        kept, rest = np.flatnonzero(rows < len(self.kept)), np.flatnonzero(rows >= len(self.kept))
        yield kept, self.kept, rows[kept]
        bases, sources = ([queries[row] for row in rows[rest]] for queries in (self.bases, self.sources))
        for chunk, recording in recordings(self.model, bases, [self.layer], sources, 1 - self.KEPT):
            yield rest[chunk], recording, np.arange(len(chunk))


def _edit_each(edits: Sequence[Intervention], owners: np.ndarray, base: Tensor, source: Tensor) -> Tensor:
    order, (present, counts) = owners.argsort(kind="stable"), np.unique(owners, return_counts=True)
    bases, sources = (take(x, 0, order).split(counts.tolist()) for x in (base, source))
    edited = [edits[owner](*pair) for owner, *pair in zip(present, bases, sources, strict=True)]
    return in_order(edited, [order])


@torch.no_grad()
def evaluate(engine: Engine[Served], rows: np.ndarray, swap: Served) -> np.ndarray:
    """[rows, options] log-probabilities."""
    indices, scores = zip(*until_it_fits(engine.model, lambda: list(engine.run(rows, swap))), strict=True)
    return finite(engine.model, in_order(scores, indices).cpu().numpy())
