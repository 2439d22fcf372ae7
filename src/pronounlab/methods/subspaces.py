"""Training rotations on pairs and scoring them: the layer search and full training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.interchange import SubspaceIntervention
from pronounlab.files.resuming import SavedState
from pronounlab.methods.answers import indices, predictions
from pronounlab.methods.controls import measure, permute
from pronounlab.methods.convergence import convergence, spread
from pronounlab.methods.das import Learnt, TrainSet, train
from pronounlab.methods.evaluation import Evaluator, Trained, open_engine
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.pairs import PairTask
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import Das, EngineName, Schedule, Training
from pronounlab.models.adapter import Model

#: From a training run's name to where it keeps its state.
Saved = Callable[[str], SavedState | None]


@dataclass(frozen=True)
class Setup:
    """Where rotations are trained, and how."""

    model: Model
    task: PairTask
    layer: int
    engine: EngineName
    das: Das
    seed: int
    saved: Saved = lambda _: None

    def evaluator(self, pairs: pd.DataFrame) -> Evaluator:
        return Evaluator(self.model, self.task, pairs, self.layer, self.engine)


class Run(NamedTuple):
    """A rotation to train. A named `start` has a first rotation and an order of the rows of its own."""

    mechanism: str
    start: str = ""
    permuted: bool = False


class Trainer:
    """Some pairs, recorded once for all the rotations that are trained on them."""

    def __init__(self, setup: Setup, pairs: pd.DataFrame, schedule: Schedule) -> None:
        bases, sources, rows = setup.task.encode(pairs)
        self.setup, self.schedule, self.pairs = setup, schedule, pairs.assign(row=rows)
        self.engine = open_engine(setup.engine, setup.model, bases, sources, setup.layer)

    def train(self, runs: Sequence[Run]) -> list[Learnt]:
        return train(self.engine, list(map(self._train_set, runs)), self.setup.das, self.schedule)

    def _train_set(self, run: Run) -> TrainSet:
        setup, pairs = self.setup, self.pairs[self.pairs.mechanism == run.mechanism]
        options = setup.task.options
        labels = indices(permute(pairs.label, options) if run.permuted else pairs.label, options)
        seed = int(generator(setup.seed, run.start).integers(2**31)) if run.start else setup.seed
        saved = setup.saved(run.mechanism + run.start + "-permuted" * run.permuted)
        return TrainSet(pairs.row.to_numpy(), labels, seed, saved)


class Aligned(NamedTuple):
    mechanism: str
    trained: Trained
    curves: pd.DataFrame
    answers: pd.DataFrame  # on the evaluation rows
    metrics: dict[str, Any]  # a table's row


def align(setup: Setup, train_pairs: pd.DataFrame, test_pairs: pd.DataFrame, training: Training) -> list[Aligned]:
    """One rotation for each mechanism in `train_pairs`. The others' `test_pairs` measure its isolation."""
    mechanisms, starts = list(train_pairs.mechanism.unique()), ["", *(f"-{n}" for n in range(1, training.seeds))]
    runs = [Run(mechanism, start) for mechanism in mechanisms for start in starts]
    runs += [Run(mechanism, permuted=True) for mechanism in mechanisms if training.permuted]
    trained_runs = dict(zip(runs, Trainer(setup, train_pairs, training).train(runs), strict=True))
    evaluator, results = setup.evaluator(test_pairs), []
    for mechanism in mechanisms:
        seeds = [trained_runs[Run(mechanism, start)] for start in starts]
        swap, curves = seeds[0].swap, seeds[0].curves
        trained = Trained(swap, trained_runs[Run(mechanism, permuted=True)].swap if training.permuted else None)
        own = evaluator.pairs.mechanism == mechanism
        answers = evaluator.with_controls(trained, own, setup.das.random_subspaces, setup.seed)
        metrics = {"layer": setup.layer, "dimensions": swap.dimensions} | measure(
            answers, setup.seed, setup.task.cluster, setup.task.notes
        )
        metrics |= describe_training(setup, evaluator, seeds, own)
        if (foreign := ~evaluator.pairs.mechanism.isin(mechanisms)).any():
            metrics |= _isolation(evaluator, swap, foreign, setup)
        metrics |= {"boundary": swap.boundary.item(), "collapsed": swap.collapsed}
        results.append(Aligned(mechanism, trained, curves.assign(mechanism=mechanism), answers, metrics))
    return results


def describe_training(setup: Setup, evaluator: Evaluator, seeds: Sequence[Learnt], chosen: pd.Series) -> dict[str, Any]:
    """The seeds' spread, and whether the first has converged, on the held-out pairs that `chosen` marks."""
    answers = [evaluator.answer(learnt.swap, chosen) for learnt in seeds]
    earlier, bootstrap = (
        evaluator.answer(seeds[0].earlier, chosen),
        Bootstrap(answers[0][setup.task.cluster], setup.seed),
    )
    return spread(answers) | convergence(earlier, answers[0], seeds[0].last_turn, bootstrap)


def _isolation(evaluator: Evaluator, swap: SubspaceIntervention, foreign: pd.Series, setup: Setup) -> dict[str, float]:
    answers = evaluator.answer(swap, foreign)
    stays = Bootstrap(answers[setup.task.cluster], setup.seed).share(answers.prediction == answers.unintervened)
    full = predictions(evaluator.plain["full"][foreign], evaluator.options)
    return stays.named("isolation") | {"isolation_full": np.mean(full == answers.unintervened)}
