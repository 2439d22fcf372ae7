"""Score subspaces on pairs, each beside its controls. `controls` says what each control is."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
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
    to_prefixed_arrays,
)
from pronounlab.methods.answers import predictions
from pronounlab.methods.bases import answer_basis
from pronounlab.methods.controls import LookAlikeScores, permute, tabulate_answers, with_look_alike, with_other_sources
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.sampling import derive_seed
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import LoadedModel

#: [rows, options] log-probabilities that have been computed, by the bytes of the rows' indices.
ScoresByRows = dict[bytes, np.ndarray]
#: The control `word` swaps the whole vector at this layer.
WORD_LAYER = 0


class TrainedSubspace(NamedTuple):
    """A subspace, and its twin that was trained on permuted labels."""

    swap: SubspaceIntervention
    permuted: SubspaceIntervention | None = None

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], device: torch.device) -> "TrainedSubspace":
        swap = from_arrays(arrays, device)
        assert swap is not None
        return cls(swap, permuted=from_arrays(arrays, device, "permuted_"))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.swap.to_arrays() | to_prefixed_arrays(self.permuted, "permuted_")


class Evaluator:
    """Some pairs at one site, recorded once, on which any subspace at any of the `layers` can be scored.

    It intervenes at the last of those layers, and `at` gives an evaluator for another. Only an evaluator that is
    `controlled` records the other sources, which `with_controls` needs. `budget_fraction` is how much of the
    model's budget for recordings it may use. In its methods, `chosen` is true for the pairs to score.
    """

    def __init__(
        self,
        model: LoadedModel,
        task: PairTask,
        pairs: pd.DataFrame,
        layers: Sequence[int],
        engine: EngineName,
        controlled: bool = True,
        budget_fraction: float = 1,
    ) -> None:
        self.options = task.options
        self.engine_name = engine
        base_values, source_values = task.values(pairs)
        self.pairs = pairs.assign(base_value=base_values, source_value=source_values).reset_index(drop=True)

        encoded = task.encode(with_other_sources(pairs) if controlled else pairs)
        self.recorded = RecordedPairs(model, encoded.bases, encoded.sources, layers, budget_fraction)
        # Each pair's index in the recording: with its source, and with its other source.
        self.rows = encoded.rows[: len(pairs)]
        self.other_rows = encoded.rows[len(pairs) :]

        self._text_scores: ScoresByRows = {}
        self._word_scores: ScoresByRows = {}
        # The keys are weak, so that the cache keeps no rotation in memory.
        self._caches_by_layer: dict[int, WeakKeyDictionary[Intervention, ScoresByRows]] = {}
        self._move_to(max(layers))
        (self.unintervened,) = self._score_together([(self.rows, keep_base)])

    def at(self, layer: int) -> "Evaluator":
        """Return an evaluator that intervenes at this layer. It shares the recording, and all cached scores."""
        view = copy(self)
        view._move_to(layer)
        return view

    def _move_to(self, layer: int) -> None:
        self.layer = layer
        self.fast_engine = FastEngine(self.recorded, layer)
        self.engine = open_engine(self.engine_name, self.recorded, layer)
        self._cache = self._caches_by_layer.setdefault(layer, WeakKeyDictionary())

    def scores(self, swaps: Sequence[Intervention], chosen: pd.Series) -> list[np.ndarray]:
        """Give the [chosen pairs, options] log-probabilities under each intervention. None is computed twice."""
        rows = self.rows[chosen]
        key = rows.tobytes()
        distinct = dict.fromkeys(swaps)
        missing = [swap for swap in distinct if key not in self._cache.get(swap, {})]

        if self.engine_name == "fast":
            computed = self._score_together([(rows, swap) for swap in missing])
        else:
            computed = [self._score_alone(rows, swap) for swap in missing]
        for swap, scores in zip(missing, computed, strict=True):
            self._cache.setdefault(swap, {})[key] = scores
        return [self._cache[swap][key] for swap in swaps]

    def answer(self, swap: SubspaceIntervention, chosen: pd.Series, **controls: np.ndarray) -> pd.DataFrame:
        """Tabulate the answers under the subspace, no intervention, the whole vector, and these controls' scores."""
        full_scores, subspace_scores = self.scores([take_source, swap], chosen)
        scores = {
            "none": self.unintervened[chosen],
            "full": full_scores,
            **controls,
            "subspace": subspace_scores,
        }
        return tabulate_answers(self.pairs[chosen], scores, self.options)

    def with_controls(
        self,
        trained: TrainedSubspace,
        chosen: pd.Series,
        draws: int,
        seed: int,
        other_mechanisms: Sequence[SubspaceIntervention] = (),
    ) -> pd.DataFrame:
        """Tabulate the answers under the subspace and under every control, with `draws` random subspaces.

        `other_mechanisms` are the subspaces that the control `other_mechanism` takes the best of.
        """
        swap = trained.swap
        rows = self.rows[chosen]
        other_source_scores, complement_scores, *random_scores = self._score_together(
            [
                (self.other_rows[chosen], swap),
                (rows, partial(complement, swap)),
                *((rows, _random_subspace_like(swap, seed, draw)) for draw in range(draws)),
            ]
        )
        answers = self.answer(
            swap,
            chosen,
            random=np.stack(random_scores),
            other_source=other_source_scores,
            complement=complement_scores,
            text=self._score_source_texts(rows),
        )
        if trained.permuted is not None:
            (twin_scores,) = self.scores([trained.permuted], chosen)
            permuted_labels = permute(self.pairs.label[chosen], self.options)
            answers["hit_permuted"] = predictions(twin_scores, self.options) == permuted_labels

        # A look-alike runs each pair from its source, and then from its other source.
        both_rows = np.concatenate([rows, self.other_rows[chosen]])
        look_alikes = {
            "word": self._score_word(rows, both_rows),
            "answer": self._score_answer(both_rows),
            "other_mechanism": self._score_together([(both_rows, other) for other in other_mechanisms]),
        }
        for control, scored in look_alikes.items():
            candidates = [LookAlikeScores(*np.split(scores, 2)) for scores in scored]
            answers = with_look_alike(answers, control, candidates, self.options)
        return answers

    def _score_word(self, rows: np.ndarray, both_rows: np.ndarray) -> list[np.ndarray]:
        """Score `both_rows` with the whole vector swapped at layer 0.

        The list is empty if each of the `rows` has one token at both of its sites, so that there is no word to swap.
        """
        recorded = self.recorded
        if all(recorded.bases[row].up_to_site[-1] == recorded.sources[row].up_to_site[-1] for row in rows):
            return []
        key = both_rows.tobytes()
        if key not in self._word_scores:
            self._word_scores[key] = self._swap_word(both_rows)
        return [self._word_scores[key]]

    def _swap_word(self, rows: np.ndarray) -> np.ndarray:
        """Swap the whole vector at layer 0. If that is not recorded, use only the memory that the recording leaves."""
        recorded = self.recorded
        if WORD_LAYER in recorded.layers:
            return self.at(WORD_LAYER)._score_together([(rows, take_source)])[0]
        model = replace(recorded.model, budget=int(recorded.model.budget * recorded.passing_fraction))
        bases = [recorded.bases[row] for row in rows]
        sources = [recorded.sources[row] for row in rows]
        return np.asarray(patch_vector(model, bases, sources, [WORD_LAYER])[0])

    def _score_answer(self, rows: np.ndarray) -> list[np.ndarray]:
        """Score the rows with the directions of all their options' tokens swapped.

        Each row has its own span, since that of a table with hundreds of answers could fill the whole stream.
        The list is empty if the model's architecture does not show these directions.
        """
        model = self.recorded.model
        if not model.has_unembedding:
            return []
        places_by_tokens: dict[frozenset[int], list[int]] = {}
        for place, row in enumerate(rows):
            tokens = frozenset(token for option in self.recorded.bases[row].options for token in option)
            places_by_tokens.setdefault(tokens, []).append(place)

        runs = []
        for tokens, places in places_by_tokens.items():
            runs.append((rows[places], LowRankIntervention(answer_basis(model, sorted(tokens)))))
        scores = np.concatenate(self._score_together(runs))
        scored_places = np.concatenate(list(places_by_tokens.values()))
        return [scores[scored_places.argsort()]]

    def _score_source_texts(self, rows: np.ndarray) -> np.ndarray:
        """Score the sources themselves, with no intervention."""
        key = rows.tobytes()
        if key not in self._text_scores:
            sources = [self.recorded.sources[row] for row in rows]
            self._text_scores[key] = score(self.recorded.model, sources)
        return self._text_scores[key]

    def _score_together(self, runs: Sequence[tuple[np.ndarray, Intervention]]) -> list[np.ndarray]:
        """Score each run's rows under its intervention, in shared passes. A row that a run repeats is run once."""
        if not runs:
            return []
        distinct_runs = []
        inverses = []
        for rows, swap in runs:
            distinct_rows, inverse = np.unique(rows, return_inverse=True)
            distinct_runs.append((distinct_rows, swap))
            inverses.append(inverse)
        distinct_scores = evaluate_each(self.fast_engine, distinct_runs)
        return [scores[inverse] for scores, inverse in zip(distinct_scores, inverses, strict=True)]

    def _score_alone(self, rows: np.ndarray, swap: Intervention) -> np.ndarray:
        """Score a subspace on the reference engine. That runs nothing else, so the rest goes to the fast one."""
        if isinstance(swap, SubspaceIntervention):
            return evaluate(self.engine, rows, swap)
        return evaluate(self.fast_engine, rows, swap)


def _random_subspace_like(swap: SubspaceIntervention, seed: int, draw: int) -> SubspaceIntervention:
    """Draw a subspace of the same kind and size, which is independent of the rotation that training starts from."""
    width, dimensions = swap.basis.shape
    device = swap.basis.device
    draw_seed = derive_seed(seed, f"random subspace {draw}")
    if isinstance(swap, LowRankIntervention):
        return LowRankIntervention(random_rotation(width, draw_seed, device, dimensions))
    return BoundlessIntervention(_cached_random_rotation(width, draw_seed, device), swap.boundary)


#: All layers and mechanisms use the same few draws, and a whole rotation is slow to draw.
_cached_random_rotation = lru_cache(8)(random_rotation)


def open_engine(name: str, pairs: RecordedPairs, layer: int) -> Engine[SubspaceIntervention]:
    """Return the engine that interchanges these pairs at a layer: `pyvene`, which is the reference, or `fast`."""
    if name == "pyvene":
        from pronounlab.engine.reference import PyveneEngine

        return PyveneEngine(pairs.model, pairs.bases, pairs.sources, layer)
    return FastEngine(pairs, layer)
