"""Plan the steps of a training: each one's examples, learning rate and temperature.

Training goes in *rounds*. Within each, the learning rate warms up and decays, and the temperature falls.
A fixed number of epochs is one round. Under `epochs: auto` there are several, and training may stop after any.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pronounlab.methods.convergence import LAST_PART, LEAST_TURN
from pronounlab.methods.sampling import generator
from pronounlab.methods.settings import Das, Schedule

#: This decides which way a number of epochs is rounded up when it is whole but for rounding.
ROUNDING = 1e-9


class Steps(NamedTuple):
    """All the steps that a training may take. The first three fields have an entry for each step."""

    examples: list[np.ndarray]  # as indices among the training rows
    rate_factors: np.ndarray  # from 0 to 1, by which the learning rates are multiplied
    temperatures: list[float]  # beta, in Eq. 2 of Trinley et al.
    round_ends: list[int]  # the number of steps taken when each round is over
    last_part_starts: list[int]  # the steps at which the part that shows convergence may begin

    @classmethod
    def plan(cls, rows: int, das: Das, schedule: Schedule, turn: float, seed: int) -> "Steps":
        """Plan a training on so many rows. A step at the full learning rate can turn a vector by `turn` radians."""
        steps_per_epoch = math.ceil(rows / schedule.examples_per_step)
        if schedule.epochs == "auto":
            turn_per_epoch = turn * steps_per_epoch / 2  # on average, a round's rate is half of the full rate
            round_epochs = _plan_rounds(turn_per_epoch, schedule.max_epochs)
        else:
            round_epochs = [schedule.epochs]
        round_lengths = [epochs * steps_per_epoch for epochs in round_epochs]
        round_ends = np.cumsum(round_lengths).tolist()

        first_temperature, last_temperature = das.temperature
        rate_factors = []
        temperatures = []
        for length in round_lengths:
            factor_at = warm_up_and_decay(length, das.warmup)
            rate_factors += [factor_at(step) for step in range(length)]
            temperatures += np.linspace(first_temperature, last_temperature, length).tolist()

        if schedule.epochs == "auto":
            last_part_starts = [0, *round_ends[:-1]]  # any round may be the last
        else:
            last_part_starts = [_find_last_part(np.array(rate_factors))]

        return cls(
            examples=deal_steps(rows, sum(round_epochs), schedule.examples_per_step, seed),
            rate_factors=np.array(rate_factors),
            temperatures=temperatures,
            round_ends=round_ends,
            last_part_starts=last_part_starts,
        )


def _plan_rounds(turn_per_epoch: float, max_epochs: int) -> list[int]:
    """Give each round's epochs: the fewest with which it could be the last part, unless `max_epochs` cuts it short.

    So a round can turn a vector by LEAST_TURN, and is LAST_PART of all the training up to its end.
    """
    round_epochs = []
    done = 0
    while done < max_epochs:
        to_turn_enough = LEAST_TURN / turn_per_epoch + ROUNDING
        to_be_last_part = done * LAST_PART / (1 - LAST_PART) - ROUNDING
        wanted = math.ceil(max(to_turn_enough, to_be_last_part))
        epochs = min(wanted, max_epochs - done)
        round_epochs.append(epochs)
        done += epochs
    return round_epochs


def _find_last_part(rate_factors: np.ndarray) -> int:
    """Return the latest step from which LAST_PART of the summed learning rate is still to come."""
    still_to_come = rate_factors[::-1].cumsum()[::-1]
    total = still_to_come[0]
    return int(np.flatnonzero(still_to_come >= LAST_PART * total)[-1])


def deal_steps(rows: int, epochs: int, examples_per_step: int, seed: int) -> list[np.ndarray]:
    """Shuffle the rows for each epoch, and cut them into steps. How a step is then batched changes nothing."""
    rng = generator(seed, "steps")
    cuts = range(examples_per_step, rows, examples_per_step)
    steps = []
    for _ in range(epochs):
        steps += np.split(rng.permutation(rows), cuts)
    return steps


def warm_up_and_decay(steps: int, share: float) -> Callable[[int], float]:
    """Return each step's factor on the learning rate.

    It rises linearly from 0 to 1 over the first `share` of the steps, and then falls linearly to 0.
    """
    warmup_steps = int(share * steps)

    def factor_at(step: int) -> float:
        if step < warmup_steps:
            return step / warmup_steps
        return (steps - step) / (steps - warmup_steps)

    return factor_at
