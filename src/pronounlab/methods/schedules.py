"""The steps of a training: each one's examples, learning rate and temperature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pronounlab.methods.convergence import LAST_PART, LEAST_TURN
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import Das, Schedule


class Steps(NamedTuple):
    """All that a training may take. It goes in rounds, each with its own warm-up, decay and cooling."""

    examples: list[np.ndarray]
    factors: np.ndarray  # on the learning rates
    temperatures: list[float]
    rounds: list[int]  # the step after each one's last
    marks: list[int]  # the steps at which a last part may begin

    @classmethod
    def plan(cls, rows: int, das: Das, schedule: Schedule, turn: float, seed: int) -> "Steps":
        """A fixed number of epochs is one round. `turn` is how far a step at the full rate can turn a vector."""
        in_epoch = math.ceil(rows / schedule.examples_per_step)
        epochs = [schedule.epochs] if schedule.epochs != "auto" else _rounds(turn * in_epoch / 2, schedule.max_epochs)
        lengths = [count * in_epoch for count in epochs]
        factors = np.concatenate([list(map(warm_up_and_decay(n, das.warmup), range(n))) for n in lengths])
        temperatures = np.concatenate([np.linspace(*das.temperature, n) for n in lengths]).tolist()
        rounds, left = np.cumsum(lengths).tolist(), factors[::-1].cumsum()[::-1]
        marks = (
            [0, *rounds[:-1]] if schedule.epochs == "auto" else [int(np.flatnonzero(left >= LAST_PART * left[0])[-1])]
        )
        return cls(
            deal_steps(rows, sum(epochs), schedule.examples_per_step, seed), factors, temperatures, rounds, marks
        )


def _rounds(turn: float, cap: int) -> list[int]:
    """Epochs, each of which can `turn` a vector so far. Every round could be the last part, unless the cap cuts it."""
    epochs: list[int] = []
    while (done := sum(epochs)) < cap:
        epochs.append(
            min(math.ceil(max(LEAST_TURN / turn + 1e-9, done * LAST_PART / (1 - LAST_PART) - 1e-9)), cap - done)
        )
    return epochs


def deal_steps(rows: int, epochs: int, examples_per_step: int, seed: int) -> list[np.ndarray]:
    """The examples of each step. How they are then batched changes nothing."""
    rng, cuts = generator(seed, "steps"), range(examples_per_step, rows, examples_per_step)
    return [step for _ in range(epochs) for step in np.split(rng.permutation(rows), cuts)]


def warm_up_and_decay(steps: int, share: float) -> Callable[[int], float]:
    warmup = int(share * steps)
    return lambda step: step / warmup if step < warmup else (steps - step) / (steps - warmup)
