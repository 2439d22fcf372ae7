"""Score subspaces on pairs, each beside its controls. `controls` says what each control is."""

from collections import defaultdict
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
from pronounlab.engine.subspaces import (
    BoundlessIntervention,
    LowRankIntervention,
    SubspaceIntervention,
    from_arrays,
    to_prefixed_arrays,
)
from pronounlab.engine.tokens import Query
from pronounlab.methods.answers import predictions
from pronounlab.methods.bases import answer_basis
from pronounlab.methods.controls import LookAlikeScores, permute, tabulate_answers, with_look_alike, with_other_sources
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.sampling import derive_seed
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import LoadedModel

#: The [options] log-probabilities that have been computed under one intervention, by the row's index in the recording.
ScoresByRow = dict[int, np.ndarray]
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


class _Request(NamedTuple):
    """Asks for some rows of the recording under an intervention. Only those that are not yet `known` have to run."""

    rows: np.ndarray
    swap: Intervention
    known: ScoresByRow

    @property
    def missing_rows(self) -> np.ndarray:
        return np.setdiff1d(self.rows, np.fromiter(self.known, int))

    @property
    def scores(self) -> np.ndarray:
        """The [rows, options] log-probabilities, once no row is missing."""
        return np.stack([self.known[row] for row in self.rows.tolist()])

    def keep(self, rows: np.ndarray, scores: np.ndarray) -> None:
        self.known.update(zip(rows.tolist(), scores, strict=True))


class Evaluator:
    """Some pairs at one site, recorded once, on which any subspace at any of the `layers` can be scored.

    It intervenes at the last of those layers, and `at` gives an evaluator for another. Only an evaluator that is
    `controlled` records what `with_controls` needs: the other sources, and the sources as prompts of their own.
    `budget_fraction` is how much of the model's budget for recordings it may use. In its methods, `chosen` is true
    for the pairs to score. No row runs twice under the same intervention.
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
        # Each pair's index in the recording: with its source, and with its other source.
        self.rows = encoded.rows[: len(pairs)]
        self.other_rows = encoded.rows[len(pairs) :]

        # For the control `text`, a source that is nobody's base becomes the base of a further row.
        texts = dict.fromkeys(encoded.sources[row] for row in self.rows) if controlled else {}
        distinct_bases = set(encoded.bases)
        further = [source for source in texts if source not in distinct_bases]
        bases = [*encoded.bases, *further]
        self.recorded = RecordedPairs(model, bases, [*encoded.sources, *further], layers, budget_fraction)
        self._first_row_of_base = {base: row for row, base in reversed(list(enumerate(bases)))}

        # The keys of an intervention are weak, so that no rotation is kept in memory. A control that is built anew
        # for each subspace goes by its layer and a description.
        self._known_by_swap: dict[int, WeakKeyDictionary[Intervention, ScoresByRow]] = defaultdict(WeakKeyDictionary)
        self._known_by_description: dict[tuple[object, ...], ScoresByRow] = defaultdict(dict)
        self._move_to(max(layers))
        self.unintervened = self._score_unpatched([bases[row] for row in self.rows])

    def at(self, layer: int) -> "Evaluator":
        """Return an evaluator that intervenes at this layer. It shares the recording, and all known scores."""
        view = copy(self)
        view._move_to(layer)
        return view

    def _move_to(self, layer: int) -> None:
        self.layer = layer
        self.engine = open_engine(self.engine_name, self.recorded, layer)

    def scores(self, swaps: Sequence[Intervention], chosen: pd.Series) -> list[np.ndarray]:
        """Give the [chosen pairs, options] log-probabilities under each intervention."""
        requests = {swap: self._request(self.rows[chosen], swap, self.layer) for swap in swaps}
        if self.engine_name != "fast":  # The reference engine runs subspaces, and nothing else.
            for swap, request in requests.items():
                rows = request.missing_rows
                if isinstance(swap, SubspaceIntervention) and len(rows):
                    request.keep(rows, evaluate(self.engine, rows, swap))
        self._run(list(requests.values()), self.layer)
        return [requests[swap].scores for swap in swaps]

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
        twins = [] if trained.permuted is None else [trained.permuted]
        rows = self.rows[chosen]
        # A look-alike runs each pair from its source, and then from its other source.
        both_rows = np.concatenate([rows, self.other_rows[chosen]])

        # The subspace comes first, since `scores` alone knows the engine. Its controls share their passes.
        _, _, *twin_scores = self.scores([take_source, swap, *twins], chosen)
        other_source = self._request(self.other_rows[chosen], swap, self.layer)
        rest = _Request(rows, partial(complement, swap), known={})
        random = [self._request_random(rows, swap, seed, draw) for draw in range(draws)]
        by_answer = self._request_answers(both_rows)
        by_other_mechanism = [self._request(both_rows, other, self.layer) for other in other_mechanisms]
        self._run([other_source, rest, *random, *by_answer, *by_other_mechanism], self.layer)

        answers = self.answer(
            swap,
            chosen,
            random=np.stack([request.scores for request in random]),
            other_source=other_source.scores,
            complement=rest.scores,
            text=self._score_unpatched([self.recorded.sources[row] for row in rows]),
        )
        for scores in twin_scores:
            permuted_labels = permute(self.pairs.label[chosen], self.options)
            answers["hit_permuted"] = predictions(scores, self.options) == permuted_labels

        look_alikes = {
            "word": self._score_word(rows, both_rows),
            "answer": _join_parts(by_answer, both_rows),
            "other_mechanism": [request.scores for request in by_other_mechanism],
        }
        for control, scored in look_alikes.items():
            candidates = [LookAlikeScores(*np.split(scores, 2)) for scores in scored]
            answers = with_look_alike(answers, control, candidates, self.options)
        return answers

    def _request(self, rows: np.ndarray, swap: Intervention, layer: int) -> _Request:
        return _Request(rows, swap, self._known_by_swap[layer].setdefault(swap, {}))

    def _request_random(self, rows: np.ndarray, swap: SubspaceIntervention, seed: int, draw: int) -> _Request:
        """Ask for the rows under a random subspace, which is the same for all subspaces of one kind and size."""
        known = self._known_by_description[self.layer, "random", type(swap), swap.dimensions, seed, draw]
        return _Request(rows, _random_subspace_like(swap, seed, draw), known)

    def _request_answers(self, rows: np.ndarray) -> list[_Request]:
        """Ask for the rows with the directions of all their options' tokens swapped, in a part for each set of tokens.

        Each row has its own span, since that of a table with hundreds of answers could fill the whole stream.
        The list is empty if the model's architecture does not show these directions.
        """
        model = self.recorded.model
        if not model.has_unembedding:
            return []
        rows_by_tokens: dict[frozenset[int], list[int]] = defaultdict(list)
        for row in rows:
            tokens = frozenset(token for option in self.recorded.bases[row].options for token in option)
            rows_by_tokens[tokens].append(row)

        requests = []
        for tokens, token_rows in rows_by_tokens.items():
            swap = LowRankIntervention(answer_basis(model, sorted(tokens)))
            known = self._known_by_description[self.layer, "answer", tokens]
            requests.append(_Request(np.array(token_rows), swap, known))
        return requests

    def _score_word(self, rows: np.ndarray, both_rows: np.ndarray) -> list[np.ndarray]:
        """Score `both_rows` with the whole vector swapped at layer 0.

        The list is empty if each of the `rows` has one token at both of its sites, so that there is no word to swap.
        """
        recorded = self.recorded
        if all(recorded.bases[row].up_to_site[-1] == recorded.sources[row].up_to_site[-1] for row in rows):
            return []
        request = self._request(both_rows, take_source, WORD_LAYER)
        missing_rows = request.missing_rows
        if WORD_LAYER in recorded.layers:
            self._run([request], WORD_LAYER)
        elif len(missing_rows):  # This may use only the memory that the recording leaves.
            model = replace(recorded.model, budget=int(recorded.model.budget * recorded.passing_fraction))
            bases = [recorded.bases[row] for row in missing_rows]
            sources = [recorded.sources[row] for row in missing_rows]
            request.keep(missing_rows, patch_vector(model, bases, sources, [WORD_LAYER])[0])
        return [request.scores]

    def _score_unpatched(self, queries: Sequence[Query]) -> np.ndarray:
        """Score some of the recording's bases with no intervention, by resuming them from its highest layer."""
        top = max(self.recorded.layers)
        rows = np.array([self._first_row_of_base[query] for query in queries])
        request = self._request(rows, keep_base, top)
        self._run([request], top)
        return request.scores

    def _run(self, requests: Sequence[_Request], layer: int) -> None:
        """Score what is missing of the requests at a layer, in shared passes of the fast engine."""
        unmet = [request for request in requests if len(request.missing_rows)]
        if not unmet:
            return
        runs = [(request.missing_rows, request.swap) for request in unmet]
        computed = evaluate_each(FastEngine(self.recorded, layer), runs)
        for request, (rows, _), scores in zip(unmet, runs, computed, strict=True):
            request.keep(rows, scores)


def _join_parts(parts: Sequence[_Request], rows: np.ndarray) -> list[np.ndarray]:
    """List the one [rows, options] array of requests that divide the rows among them, or nothing if there are none."""
    if not parts:
        return []
    known: ScoresByRow = {}
    for part in parts:
        known |= part.known
    return [np.stack([known[row] for row in rows.tolist()])]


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
