"""Scoring rotations on pairs, each beside its controls."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from pronounlab.engine.interchange import Engine, FastEngine, SubspaceIntervention, evaluate
from pronounlab.engine.recording import Intervention, keep_base, take_source
from pronounlab.engine.rotations import random_rotation
from pronounlab.engine.tokens import Query
from pronounlab.methods.answers import predictions, with_scores
from pronounlab.methods.controls import permute, with_other_sources
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import Model


class Evaluator:
    """Some pairs at one layer and site, recorded once for all the rotations that are scored on them."""

    def __init__(self, model: Model, task: PairTask, pairs: pd.DataFrame, layer: int, engine: EngineName) -> None:
        self.pairs, self.options = pairs.reset_index(drop=True), task.options
        bases, sources, rows = task.encode(with_other_sources(pairs))
        self.rows, self.other_rows = np.split(rows, 2)
        self.fast = FastEngine(model, bases, sources, layer)
        self.engine = self.fast if engine == "fast" else open_engine(engine, model, bases, sources, layer)
        self.unintervened, self.full = (self._predict(self.rows, edit) for edit in (keep_base, take_source))

    def answer(self, swap: SubspaceIntervention, chosen: pd.Series) -> pd.DataFrame:
        """On the pairs that `chosen` marks."""
        pairs = self.pairs[chosen].assign(unintervened=self.unintervened[chosen])
        return with_scores(pairs, evaluate(self.engine, self.rows[chosen], swap), self.options)

    def with_controls(self, trained: "Trained", chosen: pd.Series, draws: int, seed: int) -> pd.DataFrame:
        """The answers, and whether each control hits the label."""
        swap, rows, labels = trained.swap, self.rows[chosen], self.pairs.label[chosen]
        width, device = len(swap.rotation), swap.rotation.device
        random = [
            SubspaceIntervention(_random_rotation(width, seed, draw, device), swap.boundary) for draw in range(draws)
        ]
        hits = {
            "hit_random": np.mean([self._predict(rows, other) == labels for other in random], axis=0),
            "hit_other_source": self._predict(self.other_rows[chosen], swap) == labels,
            "hit_full": self.full[chosen] == labels,
        }
        if trained.permuted:
            hits["hit_permuted"] = self._predict(rows, trained.permuted) == permute(labels, self.options)
        return self.answer(swap, chosen).assign(**hits)

    def _predict(self, rows: np.ndarray, edit: Intervention) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        return np.asarray(predictions(evaluate(self.fast, distinct, edit), self.options)[places])


class Trained(NamedTuple):
    """A rotation, and its twin that was trained on permuted labels."""

    swap: SubspaceIntervention
    permuted: SubspaceIntervention | None = None

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], device: torch.device) -> "Trained":
        twin = {name.removeprefix("permuted_"): array for name, array in arrays.items() if name.startswith("permuted_")}
        return cls(
            SubspaceIntervention.from_arrays(arrays, device),
            SubspaceIntervention.from_arrays(twin, device) if twin else None,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        twin = self.permuted.to_arrays() if self.permuted else {}
        return self.swap.to_arrays() | {f"permuted_{name}": array for name, array in twin.items()}


@lru_cache(8)
def _random_rotation(width: int, seed: int, draw: int, device: torch.device) -> torch.Tensor:
    """Independent of the rotation that training starts from."""
    return random_rotation(width, int(generator(seed, f"random subspace {draw}").integers(2**31)), device)


def open_engine(
    name: str, model: Model, bases: Sequence[Query], sources: Sequence[Query], layer: int
) -> Engine[SubspaceIntervention]:
    if name == "pyvene":
        from pronounlab.engine.reference import PyveneEngine

        return PyveneEngine(model, bases, sources, layer)
    return FastEngine(model, bases, sources, layer)
