"""The workload `study` as a batched pyvene script, of which a part is timed.

The script gets the savings that need no engine: it does no training or evaluation twice. It is not charged for its
start, the stereotypes, the base accuracy, the intervals or the report. These parts are timed:

    search        the first step of each mechanism at each layer
    das           the first step of one training at each chosen layer
    evaluations   a batch or two of Table 4's pairs under each of the study's frozen rotations
    unpatched     as many of the passages of the controls `none` and `text`

Each part's time is multiplied by the rows that it stands for, over those that ran.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.nn.utils import parametrize

from bench.batches import PlainModel, by_length, encode, in_batches
from bench.side import timed
from bench.sides.with_pyvene import PyveneTrainer
from bench.study import FinishedStudy, Problem
from bench.workloads import CLOZE, DEVICE
from pronounlab.engine.reference import HARD_TEMPERATURE, hard_boundary
from pronounlab.engine.subspaces import BoundlessIntervention, from_arrays
from pronounlab.files.artifacts import read_arrays, read_frame
from pronounlab.methods.schedules import deal_steps

TIMED_BATCHES = 2  # of each evaluation


class Part(NamedTuple):
    """Some rows that were timed, with the study's answers to them and pyvene's."""

    seconds: float
    rows: int
    stands_for: float  # rows
    ours: list[float]
    theirs: list[float]

    @property
    def extrapolated_seconds(self) -> float:
        return self.seconds * self.stands_for / self.rows


def time_parts(plain: PlainModel, study: FinishedStudy) -> list[Part]:
    _time_step(plain, study, study.problems[0], stands_for=0)  # to warm up
    return [*_time_trainings(plain, study), *_time_evaluations(plain, study), _time_unpatched(plain, study)]


def _time_trainings(plain: PlainModel, study: FinishedStudy) -> Iterator[Part]:
    place = attrgetter("stage", "layer")
    for (stage, _), group in groupby(sorted(study.problems, key=place), key=place):
        problems = list(group)
        chosen = problems if stage == "search" else problems[:1]
        examples = sum(problem.examples for problem in problems)
        for problem in chosen:
            yield _time_step(plain, study, problem, stands_for=examples / len(chosen))


def _time_step(plain: PlainModel, study: FinishedStudy, problem: Problem, stands_for: float) -> Part:
    """Take a training's first step. The answer is its loss."""
    examples = deal_steps(len(problem.pairs), 1, problem.schedule.examples_per_step, study.condition.seed)[0]
    pairs = problem.pairs.iloc[examples].sort_values("base", key=lambda texts: texts.str.len())
    trainer = PyveneTrainer(plain, problem.layer, CLOZE, at_response=True)
    first_temperature, _ = study.condition.das.temperature
    trainer.intervention.set_temperature(torch.tensor(first_temperature, device=DEVICE))

    def step() -> float:
        loss = sum(trainer.backward(pairs.iloc[rows], len(pairs)) for rows in in_batches(np.arange(len(pairs))))
        trainer.step(factor=1)
        return loss

    seconds, loss = timed(step)
    return Part(seconds, len(pairs), stands_for, ours=[problem.first_loss], theirs=[loss])


@torch.no_grad()
def _time_evaluations(plain: PlainModel, study: FinishedStudy) -> Iterator[Part]:
    """Score pairs under each frozen rotation. pyvene runs base and source whole, so any intervention costs as much."""
    batches = _typical_batches(study.transfer_pairs, "base")
    pairs = pd.concat(batches)
    answers = read_frame(study.run / "transfer.answers.parquet")
    for mechanism, layer in study.layers.items():
        swap = from_arrays(read_arrays(study.run / f"rotations/{mechanism}.safetensors"), torch.device(DEVICE))
        assert isinstance(swap, BoundlessIntervention)
        seconds, scores = _time_rotation(PyveneTrainer(plain, layer, CLOZE, at_response=True), swap, batches)
        ours = answers[answers.rotation == mechanism].set_index("pair").loc[pairs.pair].filter(like="logp_")
        stands_for = len(study.evaluations) / len(study.layers)
        yield Part(seconds, len(pairs), stands_for, ours.to_numpy().flatten().tolist(), scores.flatten().tolist())


def _time_rotation(
    trainer: PyveneTrainer, swap: BoundlessIntervention, batches: list[pd.DataFrame]
) -> tuple[float, torch.Tensor]:
    trainer.intervention.rotate_layer.weight = swap.rotation
    trainer.intervention.intervention_boundaries.copy_(hard_boundary(swap))
    trainer.intervention.set_temperature(torch.tensor(HARD_TEMPERATURE, device=DEVICE))
    with parametrize.cached():
        return timed(lambda: torch.cat([trainer.scores(batch) for batch in batches]))


@torch.no_grad()
def _time_unpatched(plain: PlainModel, study: FinishedStudy) -> Part:
    passages = study.unpatched
    batches = _typical_batches(passages, "text")

    def run() -> None:
        for rows in batches:
            batch = encode(plain, rows, "text", prompt=CLOZE)
            batch.scores(plain.network(**batch.inputs, use_cache=False, logits_to_keep=1).logits)

    return Part(timed(run).seconds, sum(map(len, batches)), stands_for=len(passages), ours=[], theirs=[])


def _typical_batches(rows: pd.DataFrame, column: str) -> list[pd.DataFrame]:
    """Batch the rows by length, and take the middle batch of each of TIMED_BATCHES equal parts."""
    batches = by_length(rows[column])
    middles = {len(batches) * (2 * part + 1) // (2 * TIMED_BATCHES) for part in range(TIMED_BATCHES)}
    return [rows.iloc[batches[middle]] for middle in sorted(middles)]
