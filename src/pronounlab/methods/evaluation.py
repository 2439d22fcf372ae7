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
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query
from pronounlab.methods.answers import predictions
from pronounlab.methods.controls import permute, tabulate_answers, with_other_sources
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import Model


class Evaluator:
    """Some pairs at one layer and site, recorded once for all the rotations that are scored on them."""

    def __init__(self, model: Model, task: PairTask, pairs: pd.DataFrame, layer: int, engine: EngineName) -> None:
        base_values, source_values = task.values(pairs)
        self.pairs = pairs.assign(base_value=base_values, source_value=source_values).reset_index(drop=True)
        bases, sources, rows = task.encode(with_other_sources(pairs))
        self.options, (self.rows, self.other_rows) = task.options, np.split(rows, 2)
        self.fast = FastEngine(model, bases, sources, layer)
        self.engine = self.fast if engine == "fast" else open_engine(engine, model, bases, sources, layer)
        self.plain = {"none": self._score(self.rows, keep_base), "full": self._score(self.rows, take_source)}

    def answer(self, swap: SubspaceIntervention, chosen: pd.Series, **controls: np.ndarray) -> pd.DataFrame:
        """On the pairs that `chosen` marks."""
        scores = {name: own[chosen] for name, own in self.plain.items()} | controls
        scores["subspace"] = evaluate(self.engine, self.rows[chosen], swap)
        return tabulate_answers(self.pairs[chosen], scores, self.options)

    def with_controls(self, trained: "Trained", chosen: pd.Series, draws: int, seed: int) -> pd.DataFrame:
        swap, rows, labels = trained.swap, self.rows[chosen], self.pairs.label[chosen]
        width, device = len(swap.rotation), swap.rotation.device
        random = [
            SubspaceIntervention(_random_rotation(width, seed, draw, device), swap.boundary) for draw in range(draws)
        ]
        answers = self.answer(
            swap,
            chosen,
            random=np.stack([self._score(rows, other) for other in random]),
            other_source=self._score(self.other_rows[chosen], swap),
            complement=self._score(rows, swap.complement),
            text=score(self.fast.model, [self.fast.sources[row] for row in rows]),
        )
        if trained.permuted:
            said = predictions(self._score(rows, trained.permuted), self.options)
            answers["hit_permuted"] = said == permute(labels, self.options)
        return answers

    def _score(self, rows: np.ndarray, edit: Intervention) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        return np.asarray(evaluate(self.fast, distinct, edit)[places])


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
