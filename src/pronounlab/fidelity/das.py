"""Training rotations with Boundless DAS.

A step of a few examples leaves most of a pass empty, and costs nearly as much as a full one. So several rotations
take their steps in the same passes. Each has its own rows, loss and optimiser, and learns what it would alone.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.errors import InputError
from pronounlab.fidelity.learner import Learner, Lesson
from pronounlab.model.catalogue import HELD_MATRICES
from pronounlab.model.devices import send
from pronounlab.model.interchange import Engine, FastEngine, Swap
from pronounlab.model.memory import until_it_fits
from pronounlab.progress import track
from pronounlab.settings.das import Das, Schedule

CHECK_EVERY = 50  # steps. Reading a loss makes the host wait for a GPU, which nothing else in training does.


def train(
    engine: Engine[Swap], lessons: Sequence[Lesson], das: Das, schedule: Schedule
) -> list[tuple[Swap, pd.DataFrame]]:
    """For each lesson, the hard swap and the curves."""
    groups = np.array_split(np.arange(len(lessons)), -(-len(lessons) // group_size(engine, das, schedule)))
    return [
        result
        for group in groups
        for result in _train_together(engine, [Learner(engine.model, lessons[at], das, schedule) for at in group])
    ]


def group_size(engine: Engine[Swap], das: Das, schedule: Schedule) -> int:
    """As many rotations as fit one pass with their steps. The matrix exponential's gradient needs the room itself."""
    if not isinstance(engine, FastEngine) or das.parametrisation != "cayley":
        return 1
    model, tokens = engine.model, schedule.examples_per_step * engine.row_tokens
    nbytes = tokens * engine.token_bytes + HELD_MATRICES * 4 * model.width**2
    return max(1, int(min(model.batch_size / tokens, model.room / nbytes)))


def _train_together(engine: Engine[Swap], learners: Sequence[Learner]) -> list[tuple[Swap, pd.DataFrame]]:
    for step in track(range(max(learner.steps_left for learner in learners)), "DAS"):
        active = [learner for learner in learners if learner.steps_left]
        losses = until_it_fits(engine.model, partial(find_gradients, engine, active))
        for learner, loss in zip(active, losses, strict=True):
            learner.step(loss)
        # All are saved at once, so that a resumed job fills its passes, and so rounds, as it would have.
        states = {learner: saved for learner in active if (saved := learner.lesson.saved)}
        due = any(saved.due for saved in states.values()) or not all(learner.steps_left for learner in active)
        if (due or step % CHECK_EVERY == 0) and not all(learner.curves.isfinite().all() for learner in active):
            raise InputError("The DAS loss is not finite. Lower the learning rates, or use `precision: float32`.")
        for learner, saved in states.items() if due else ():
            saved.save(learner.to_arrays(), among=len(states))
    return [learner.result() for learner in learners]


def find_gradients(engine: Engine[Swap], learners: Sequence[Learner]) -> Tensor:
    """For each learner's next step. Returns their losses."""
    rows, labels = zip(*(learner.examples for learner in learners), strict=True)
    owners = np.repeat(np.arange(len(learners)), list(map(len, rows)))
    penalties = torch.cat([learner.penalty for learner in learners])
    for learner in learners:
        learner.optimiser.zero_grad()
    if isinstance(engine, FastEngine) and learners[0].rotation.is_cayley:
        batches = engine.run_each(np.concatenate(rows), [learner.factored() for learner in learners], owners)
        return backpropagate(batches, np.concatenate(labels), owners, penalties)
    (alone,) = learners
    with alone.swap() as swap:
        return backpropagate(engine.run(rows[0], swap), labels[0], owners, penalties)


def backpropagate(
    batches: Iterable[tuple[np.ndarray, Tensor]], labels: np.ndarray, owners: np.ndarray, penalties: Tensor
) -> Tensor:
    """Each owner's loss: its labels' mean cross-entropy over the whole vocabulary, plus its boundary's penalty."""
    penalties.sum().backward()
    totals, counts = penalties.detach(), np.bincount(owners)
    means = (np.eye(len(counts)) / counts).astype(np.float32)[:, owners]
    for indices, scores in batches:
        chosen = scores.gather(1, send(labels[indices, None], scores.device))[:, 0]
        losses = -(send(means[:, indices], scores.device) * chosen).sum(1)
        losses.sum().backward()
        totals = totals + losses.detach()
    return totals
