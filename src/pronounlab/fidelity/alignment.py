"""Training rotations on pairs and scoring them: the layer search and full training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.fidelity.answers import indices
from pronounlab.fidelity.asking import encode_pairs
from pronounlab.fidelity.controls import measure, permute
from pronounlab.fidelity.das import train
from pronounlab.fidelity.examining import Examiner, Trained
from pronounlab.fidelity.learner import Lesson
from pronounlab.intervals import Bootstrap
from pronounlab.language.prompts import Prompt
from pronounlab.language.sampling import generator
from pronounlab.model.anatomy import Model
from pronounlab.model.interchange import Swap, open_engine
from pronounlab.resuming import SavedState
from pronounlab.settings.das import Das, EngineName, Schedule, Training
from pronounlab.settings.pairs import Site

#: From a training run's name to where it keeps its state.
Saved = Callable[[str], SavedState | None]


@dataclass(frozen=True)
class Setup:
    """Where rotations are trained, and how."""

    model: Model
    prompt: Prompt
    layer: int
    site: Site
    engine: EngineName
    das: Das
    seed: int
    saved: Saved = lambda _: None

    def examiner(self, pairs: pd.DataFrame) -> Examiner:
        return Examiner(self.model, self.prompt, pairs, self.layer, self.site, self.engine)


class Run(NamedTuple):
    """A rotation to train. A named `start` has a first rotation and an order of the rows of its own."""

    mechanism: str
    start: str = ""
    permuted: bool = False


class Teacher:
    """Some pairs, recorded once for all the rotations that are trained on them."""

    def __init__(self, setup: Setup, pairs: pd.DataFrame, schedule: Schedule) -> None:
        bases, sources, rows = encode_pairs(setup.model, setup.prompt, pairs, setup.site)
        self.setup, self.schedule, self.pairs = setup, schedule, pairs.assign(row=rows)
        self.engine = open_engine(setup.engine, setup.model, bases, sources, setup.layer)

    def teach(self, runs: Sequence[Run]) -> list[tuple[Swap, pd.DataFrame]]:
        return train(self.engine, list(map(self._lesson, runs)), self.setup.das, self.schedule)

    def _lesson(self, run: Run) -> Lesson:
        setup, pairs = self.setup, self.pairs[self.pairs.mechanism == run.mechanism]
        pronouns = setup.prompt.pronouns
        labels = indices(permute(pairs.label, pronouns) if run.permuted else pairs.label, pronouns)
        seed = int(generator(setup.seed, run.start).integers(2**31)) if run.start else setup.seed
        saved = setup.saved(run.mechanism + run.start + "-permuted" * run.permuted)
        return Lesson(pairs.row.to_numpy(), labels, seed, saved)


class Aligned(NamedTuple):
    mechanism: str
    trained: Trained
    curves: pd.DataFrame
    answers: pd.DataFrame  # on the evaluation rows
    figures: dict[str, Any]  # a table's row


def align(setup: Setup, taught: pd.DataFrame, tested: pd.DataFrame, training: Training) -> list[Aligned]:
    """One rotation for each mechanism in `taught`. The other mechanisms' rows in `tested` measure its isolation."""
    mechanisms, starts = list(taught.mechanism.unique()), [f"-{repeat}" for repeat in range(1, training.seeds)]
    runs = [Run(mechanism, start) for mechanism in mechanisms for start in ("", *starts)]
    runs += [Run(mechanism, permuted=True) for mechanism in mechanisms if training.permuted]
    learnt = dict(zip(runs, Teacher(setup, taught, training).teach(runs), strict=True))
    examiner, results = setup.examiner(tested), []
    for mechanism in mechanisms:
        swap, curves = learnt[Run(mechanism)]
        trained = Trained(swap, learnt[Run(mechanism, permuted=True)][0] if training.permuted else None)
        own = examiner.pairs.mechanism == mechanism
        answers = examiner.examine(trained, own, setup.das.random_subspaces, setup.seed)
        figures = {"layer": setup.layer, "dimensions": swap.dimensions} | measure(answers, setup.seed)
        figures |= _spread([answers, *(examiner.answer(learnt[Run(mechanism, at)][0], own) for at in starts)])
        if (foreign := ~examiner.pairs.mechanism.isin(mechanisms)).any():
            figures |= _isolation(examiner, swap, foreign, setup.seed)
        figures |= {"boundary": swap.boundary.item(), "collapsed": swap.collapsed}
        results.append(Aligned(mechanism, trained, curves.assign(mechanism=mechanism), answers, figures))
    return results


def _spread(runs: list[pd.DataFrame]) -> dict[str, float]:
    iia = pd.Series([np.mean(answers.prediction == answers.label) for answers in runs])
    return {"seeds": len(iia), "iia_mean": iia.mean(), "iia_sd": iia.std(), "iia_min": iia.min(), "iia_max": iia.max()}


def _isolation(examiner: Examiner, swap: Swap, foreign: pd.Series, seed: int) -> dict[str, float]:
    answers = examiner.answer(swap, foreign)
    stays = Bootstrap(answers.occupation, seed).share(answers.prediction == answers.unintervened)
    return stays.named("isolation") | {"isolation_full": np.mean(examiner.full[foreign] == answers.unintervened)}
