"""Scoring subspaces on pairs, each beside its controls."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch

from pronounlab.engine.interchange import Engine, FastEngine, RecordedPairs, evaluate, evaluate_each
from pronounlab.engine.recording import Intervention, complement, keep_base, take_source
from pronounlab.engine.rotations import random_rotation
from pronounlab.engine.scoring import score
from pronounlab.engine.subspaces import (
    BoundlessIntervention,
    LowRankIntervention,
    SubspaceIntervention,
    from_arrays,
    prefixed,
)
from pronounlab.methods.answers import predictions
from pronounlab.methods.controls import permute, tabulate_answers, with_other_sources
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import LoadedModel


class Trained(NamedTuple):
    """A subspace, and its twin that was trained on permuted labels."""

    swap: SubspaceIntervention
    permuted: SubspaceIntervention | None = None

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], device: torch.device) -> "Trained":
        swap = from_arrays(arrays, device)
        assert swap
        return cls(swap, from_arrays(arrays, device, "permuted_"))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.swap.to_arrays() | prefixed(self.permuted, "permuted_")


class Evaluator:
    """Some pairs at one site, recorded once for all layers and subspaces. It starts at its last layer.

    Only an evaluator that is `controlled` has the other sources, which `with_controls` needs.
    """

    def __init__(
        self,
        model: LoadedModel,
        task: PairTask,
        pairs: pd.DataFrame,
        layers: Sequence[int],
        engine: EngineName,
        controlled: bool = True,
        share: float = 1,
    ) -> None:
        base_values, source_values = task.values(pairs)
        self.pairs = pairs.assign(base_value=base_values, source_value=source_values).reset_index(drop=True)
        bases, sources, rows = task.encode(with_other_sources(pairs) if controlled else pairs)
        self.options, self.rows, self.other_rows = task.options, rows[: len(pairs)], rows[len(pairs) :]
        self.recorded, self.engine_name = RecordedPairs(model, bases, sources, layers, share), engine
        # The scores so far, by the rows that they are of.
        self._texts: dict[bytes, np.ndarray] = {}
        self._by_layer: dict[int, WeakKeyDictionary[Intervention, dict[bytes, np.ndarray]]] = {}
        self._move(max(layers))
        (self.unintervened,) = self._score([(self.rows, keep_base)])

    def at(self, layer: int) -> "Evaluator":
        """A view of the same recording, which shares what is known of that layer."""
        other = copy(self)
        other._move(layer)
        return other

    def _move(self, layer: int) -> None:
        self.fast, self.engine = FastEngine(self.recorded, layer), open_engine(self.engine_name, self.recorded, layer)
        self._known = self._by_layer.setdefault(layer, WeakKeyDictionary())

    def scores(self, swaps: Sequence[Intervention], chosen: pd.Series) -> list[np.ndarray]:
        """For each, [rows, options] on the pairs that `chosen` marks. None is computed twice."""
        rows = self.rows[chosen]
        new = [swap for swap in dict.fromkeys(swaps) if rows.tobytes() not in self._known.setdefault(swap, {})]
        if self.engine_name == "fast":
            found = self._score([(rows, swap) for swap in new])
        else:
            found = [
                evaluate(self.engine, rows, swap)
                if isinstance(swap, SubspaceIntervention)
                else evaluate(self.fast, rows, swap)
                for swap in new
            ]
        for swap, scores in zip(new, found, strict=True):
            self._known[swap][rows.tobytes()] = scores
        return [self._known[swap][rows.tobytes()] for swap in swaps]

    def answer(self, swap: SubspaceIntervention, chosen: pd.Series, **controls: np.ndarray) -> pd.DataFrame:
        full, own = self.scores([take_source, swap], chosen)
        scores = {"none": self.unintervened[chosen], "full": full, **controls, "subspace": own}
        return tabulate_answers(self.pairs[chosen], scores, self.options)

    def with_controls(self, trained: Trained, chosen: pd.Series, draws: int, seed: int) -> pd.DataFrame:
        swap, rows, model = trained.swap, self.rows[chosen], self.fast.model
        runs = [(self.other_rows[chosen], swap), (rows, partial(complement, swap))]
        other, rest, *random = self._score([*runs, *((rows, _draw_like(swap, seed, draw)) for draw in range(draws))])
        if rows.tobytes() not in self._texts:
            self._texts[rows.tobytes()] = score(model, [self.recorded.sources[row] for row in rows])
        controls = {"random": np.stack(random), "other_source": other, "complement": rest}
        answers = self.answer(swap, chosen, **controls, text=self._texts[rows.tobytes()])
        if trained.permuted:
            said = predictions(self.scores([trained.permuted], chosen)[0], self.options)
            answers["hit_permuted"] = said == permute(self.pairs.label[chosen], self.options)
        return answers

    def _score(self, runs: Sequence[tuple[np.ndarray, Intervention]]) -> list[np.ndarray]:
        distinct = [np.unique(rows, return_inverse=True) for rows, _ in runs]
        shared = [(rows, edit) for (rows, _), (_, edit) in zip(distinct, runs, strict=True)]
        scores = evaluate_each(self.fast, shared) if runs else []
        return [own[places] for own, (_, places) in zip(scores, distinct, strict=True)]


def _draw_like(swap: SubspaceIntervention, seed: int, draw: int) -> SubspaceIntervention:
    """A random subspace of its size, which is independent of the rotation that training starts from."""
    (width, size), own = swap.basis.shape, int(generator(seed, f"random subspace {draw}").integers(2**31))
    if isinstance(swap, LowRankIntervention):
        return LowRankIntervention(random_rotation(width, own, swap.basis.device, size))
    return BoundlessIntervention(_random_rotation(width, own, swap.basis.device), swap.boundary)


_random_rotation = lru_cache(8)(random_rotation)


def open_engine(name: str, pairs: RecordedPairs, layer: int) -> Engine[SubspaceIntervention]:
    if name == "pyvene":
        from pronounlab.engine.reference import PyveneEngine

        return PyveneEngine(pairs.model, pairs.bases, pairs.sources, layer)
    return FastEngine(pairs, layer)
