"""Measure whether a subspace was trained well enough for its failure to mean something.

A training has converged if its *last part* left the held-out loss flat, although it could have moved the subspace.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pronounlab.methods.controls import mean_effect
from pronounlab.methods.intervals import Bootstrap

#: The last part has this fraction of the summed learning rate. The last steps alone have next to none, after decay.
LAST_PART = 1 / 3
#: The held-out loss is flat if the last part moves it by less than this, in nats.
FLAT = 0.05
#: The last part must be able to turn a vector by this many radians. Otherwise a flat loss shows nothing.
LEAST_TURN = 0.5


def describe_convergence(
    earlier: pd.DataFrame, final: pd.DataFrame, turn: float, bootstrap: Bootstrap, undone: bool = False
) -> dict[str, Any]:
    """Say whether a training has `converged`, from its held-out answers before and after the last part.

    `turn` is how far that part could turn a vector, in radians. If the part was `undone`, because an earlier
    subspace was better and was kept, it does not matter that it raised the loss.
    """
    fall = bootstrap.estimate(bootstrap.mean(earlier.loss - final.loss))
    could_move = turn >= LEAST_TURN
    stopped_falling = fall.high < FLAT
    did_no_harm = undone or fall.value > -FLAT
    return {
        "converged": bool(could_move and stopped_falling and did_no_harm),
        **fall.named("loss_fall"),
        "last_turn": turn,
    }


def describe_seeds(answers_by_seed: Sequence[pd.DataFrame]) -> dict[str, float]:
    """Say how far the IIA and the mean effect vary between training seeds, from each seed's held-out answers."""
    iias = pd.Series([answers.hit_subspace.mean() for answers in answers_by_seed])
    effects = pd.Series([mean_effect(answers, "subspace") for answers in answers_by_seed])
    return {
        "seeds": len(answers_by_seed),
        "iia_mean": iias.mean(),
        "iia_sd": iias.std(),
        "iia_min": iias.min(),
        "iia_max": iias.max(),
        "effect_min": effects.min(),
        "effect_max": effects.max(),
    }
