"""Finding subspaces on pairs and scoring them: the layer search and full training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from pronounlab.engine.devices import take
from pronounlab.engine.interchange import FastEngine, RecordedPairs
from pronounlab.engine.memory import until_it_fits
from pronounlab.engine.recording import Intervention, take_source
from pronounlab.engine.sites import read_sites
from pronounlab.engine.subspaces import BoundlessIntervention, LowRankIntervention, SubspaceIntervention
from pronounlab.files.resuming import SavedState
from pronounlab.methods.answers import indices, pick, predictions
from pronounlab.methods.bases import choose_size, principal_directions
from pronounlab.methods.controls import measure, permute
from pronounlab.methods.convergence import convergence, spread
from pronounlab.methods.das import Learnt, TrainSet, train
from pronounlab.methods.evaluation import Evaluator, Trained, open_engine
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

#: From a training run's name to where it keeps its state.
Saved = Callable[[str], SavedState | None]
NO_CURVES = pd.DataFrame(np.empty((0, 4)), columns=["step", "loss", "boundary", "temperature"])


@dataclass(frozen=True)
class Setup:
    """Where subspaces are found, and how. One recording serves all the layers."""

    model: LoadedModel
    task: PairTask
    layers: Sequence[int]
    engine: EngineName
    das: Das
    seed: int
    saved: Saved = lambda _: None

    def evaluator(self, pairs: pd.DataFrame, controlled: bool = True, share: float = 1) -> Evaluator:
        return Evaluator(self.model, self.task, pairs, self.layers, self.engine, controlled, share)


class TrainingRun(NamedTuple):
    """A subspace to find. A named `start` has its own order of the rows, and its own rotation or half for PCA."""

    mechanism: str
    start: str = ""
    permuted: bool = False


class Trainer:
    """Some pairs, recorded once for all the subspaces that are found on them.

    `validation` chooses sizes and stops training. It may be the pairs that the results are scored on.
    """

    def __init__(
        self,
        setup: Setup,
        pairs: pd.DataFrame,
        schedule: Schedule,
        validation: pd.DataFrame | None = None,
        scored: bool = False,
    ) -> None:
        bases, sources, rows = setup.task.encode(pairs)
        self.setup, self.schedule, self.pairs, share = setup, schedule, pairs.assign(row=rows), 0.0
        if validation is not None:
            share = 1 if schedule.method == "pca" else len(validation) / (len(validation) + len(pairs))
            self.validator = setup.evaluator(validation, scored, share)
        self.recorded = RecordedPairs(setup.model, bases, sources, setup.layers, 1 - share or 1)

    def train(self, runs: Sequence[TrainingRun], layer: int | None = None) -> list[Learnt]:
        """Each mechanism's first run chooses the size for its others."""
        layer = self.setup.layers[0] if layer is None else layer
        if self.schedule.method == "boundless":
            return self._fit([(run, None) for run in runs], layer)
        starts, found, sizes = self._starts(runs, layer), {}, {}
        firsts = list({run.mechanism: run for run in runs[::-1]}.values())
        tried = [
            (run, starts[run][:, :size])
            for run in firsts
            for size in sorted({min(size, starts[run].shape[1]) for size in self.schedule.dimensions})
        ]
        learnt = self._fit(tried, layer)
        for first in firsts:
            own = [result for (run, _), result in zip(tried, learnt, strict=True) if run == first]
            found[first] = own[self._choose(first.mechanism, [result.swap for result in own], layer)]
            sizes[first.mechanism] = found[first].swap.dimensions
        rest = [run for run in runs if run not in found]
        found |= zip(
            rest, self._fit([(run, starts[run][:, : sizes[run.mechanism]]) for run in rest], layer), strict=True
        )
        return [found[run] for run in runs]

    def _starts(self, runs: Sequence[TrainingRun], layer: int) -> dict[TrainingRun, Tensor]:
        if self.schedule.method == "pca":
            differences = self._differences[layer]
        else:
            engine, every = FastEngine(self.recorded, layer), np.arange(len(self.recorded.bases))
            differences = until_it_fits(self.setup.model, lambda: engine.differences(every))
        starts = {}
        for run in runs:
            rows = self.pairs.row[self.pairs.mechanism == run.mechanism].to_numpy(copy=True)
            rows = generator(self.setup.seed, run.start).permutation(rows)[::2] if run.start else rows
            starts[run] = principal_directions(take(differences, 0, rows), max(self.schedule.dimensions))
        return starts

    @cached_property
    def _differences(self) -> dict[int, Tensor]:
        """By layer, with no recording, which only training needs."""
        bases, sources = self.recorded.bases, self.recorded.sources
        vectors = read_sites(self.setup.model, [*bases, *sources], "residual", self.setup.layers)
        return {layer: own[len(bases) :].float() - own[: len(bases)] for layer, own in vectors.items()}

    def _choose(self, mechanism: str, swaps: Sequence[SubspaceIntervention], layer: int) -> int:
        if len(swaps) == 1:
            return 0
        validator = self.validator.at(layer)
        chosen = validator.pairs.mechanism == mechanism
        validator.scores([take_source, *swaps], chosen)  # in shared passes
        return choose_size([validator.answer(swap, chosen) for swap in swaps])

    def _fit(self, runs: Sequence[tuple[TrainingRun, Tensor | None]], layer: int) -> list[Learnt]:
        if self.schedule.method == "pca" or not runs:
            device = self.setup.model.device
            return [Learnt(LowRankIntervention(start.to(device)), NO_CURVES) for _, start in runs if start is not None]
        engine = open_engine(self.setup.engine, self.recorded, layer)
        return train(engine, [self._train_set(*run, layer) for run in runs], self.setup.das, self.schedule)

    def _train_set(self, run: TrainingRun, start: Tensor | None, layer: int) -> TrainSet:
        setup, options = self.setup, self.setup.task.options

        def labels(pairs: pd.DataFrame) -> pd.Series:
            return permute(pairs.label, options) if run.permuted else pairs.label

        def held_out_loss(swap: Intervention) -> float:
            validator = self.validator.at(layer)
            chosen = validator.pairs.mechanism == run.mechanism
            return -float(pick(validator.scores([swap], chosen)[0], labels(validator.pairs[chosen]), options).mean())

        pairs = self.pairs[self.pairs.mechanism == run.mechanism]
        seed = int(generator(setup.seed, run.start).integers(2**31)) if run.start else setup.seed
        name = run.mechanism + run.start + "-permuted" * run.permuted + f"-layer{layer}" * (len(setup.layers) > 1)
        saved = setup.saved(name if start is None else f"{name}-k{start.shape[1]}")
        return TrainSet(pairs.row.to_numpy(), indices(labels(pairs), options), seed, saved, start, held_out_loss)


class Aligned(NamedTuple):
    mechanism: str
    trained: Trained
    curves: pd.DataFrame
    answers: pd.DataFrame  # on the evaluation rows
    metrics: dict[str, Any]  # a table's row


def align(
    setup: Setup,
    train_pairs: pd.DataFrame,
    test_pairs: pd.DataFrame,
    training: Training,
    validation_pairs: pd.DataFrame | None = None,
) -> list[Aligned]:
    """A subspace for each layer and each mechanism in `train_pairs`. The others' `test_pairs` measure its isolation.

    A schedule that validates does so on `validation_pairs`, or in a search, which has none, on the `test_pairs`.
    """
    mechanisms, starts = list(train_pairs.mechanism.unique()), ["", *(f"-{n}" for n in range(1, training.seeds))]
    runs = [TrainingRun(mechanism, start) for mechanism in mechanisms for start in starts]
    runs += [TrainingRun(mechanism, permuted=True) for mechanism in mechanisms if training.permuted]
    own, shared = test_pairs.mechanism.isin(mechanisms), training.validates and validation_pairs is None
    validation = test_pairs[own] if shared else validation_pairs if training.validates else None
    trainer = Trainer(setup, train_pairs, training, validation, scored=shared)
    found = {layer: dict(zip(runs, trainer.train(runs, layer), strict=True)) for layer in track(setup.layers, "layers")}
    evaluator = trainer.validator if shared else None
    del trainer
    evaluator, results = evaluator or setup.evaluator(test_pairs[own]), []
    for layer in track(setup.layers, "controls"):
        for mechanism in mechanisms:
            seeds = [found[layer][TrainingRun(mechanism, start)] for start in starts]
            twin = found[layer][TrainingRun(mechanism, permuted=True)].swap if training.permuted else None
            results.append(_describe(setup, evaluator.at(layer), mechanism, seeds, twin, training))
    if not own.all():
        evaluator = setup.evaluator(test_pairs[~own], controlled=False)
        for result in results:
            result.metrics.update(_isolation(setup, evaluator.at(result.metrics["layer"]), result.trained.swap))
    return results


def recover_control(
    setup: Setup,
    train_pairs: pd.DataFrame,
    test_pairs: pd.DataFrame,
    schedule: Schedule,
    validation_pairs: pd.DataFrame | None,
) -> dict[str, Any]:
    """Train the positive control, and give its table's row. A schedule that fails here can refute nothing.

    The site of `setup.task` must be the token that holds the variable. The layer is an eighth of the way up, whatever
    `setup.layers` are. A size that is chosen does about as well as the largest, so only that one is trained.
    """
    early = replace(setup, layers=[setup.model.layers // 8])
    changes = {"dimensions": [max(schedule.dimensions)], "permuted": False, "seeds": 1}
    easy = Training.model_validate(dict(schedule) | changes)
    (result,) = align(early, train_pairs, test_pairs, easy, validation_pairs)
    return result.metrics


def _describe(
    setup: Setup,
    evaluator: Evaluator,
    mechanism: str,
    seeds: Sequence[Learnt],
    twin: SubspaceIntervention | None,
    training: Training,
) -> Aligned:
    swap, curves, own = seeds[0].swap, seeds[0].curves, evaluator.pairs.mechanism == mechanism
    answers = evaluator.with_controls(trained := Trained(swap, twin), own, setup.das.random_subspaces, setup.seed)
    metrics: dict[str, Any] = {"layer": evaluator.fast.layer, "dimensions": swap.dimensions}
    metrics |= measure(answers, setup.seed, setup.task.cluster, setup.task.notes)
    metrics |= describe_training(setup, evaluator, seeds, own) | {"subspace_method": training.method}
    if isinstance(swap, BoundlessIntervention):
        metrics |= {"boundary": swap.boundary.item(), "collapsed": swap.collapsed}
    else:
        metrics |= {"boundary": swap.dimensions / len(swap.basis), "collapsed": False}
    return Aligned(mechanism, trained, curves.assign(mechanism=mechanism), answers, metrics)


def describe_training(setup: Setup, evaluator: Evaluator, seeds: Sequence[Learnt], chosen: pd.Series) -> dict[str, Any]:
    """The seeds' spread, and whether the first has converged, on the held-out pairs that `chosen` marks."""
    first = seeds[0]
    evaluator.scores([*(learnt.swap for learnt in seeds), *(first.last_part or ())], chosen)  # in shared passes
    answers = [evaluator.answer(learnt.swap, chosen) for learnt in seeds]
    earlier, final = (evaluator.answer(swap, chosen) for swap in first.last_part or (first.swap, first.swap))
    bootstrap, undone = (
        Bootstrap(final[setup.task.cluster], setup.seed),
        not final.equals(answers[0]),
    )
    metrics = spread(answers) | convergence(earlier, final, first.last_turn, bootstrap, undone)
    return (
        metrics
        | {"steps": len(first.curves), "stopped": first.stopped}
        | ({} if first.last_part else {"converged": True})
    )


def _isolation(setup: Setup, evaluator: Evaluator, swap: SubspaceIntervention) -> dict[str, float]:
    every = evaluator.pairs.label.notna()
    plain, full, own = (
        predictions(x, evaluator.options)
        for x in (evaluator.unintervened, *evaluator.scores([take_source, swap], every))
    )
    stays = Bootstrap(evaluator.pairs[setup.task.cluster], setup.seed).share(own == plain)
    return stays.named("isolation") | {"isolation_full": np.mean(full == plain)}
