"""Whether a subspace was trained well enough for its failure to mean something."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pronounlab.methods.intervals import Bootstrap

#: A training's last part is the one with this share of its summed learning rate, and so not just its last steps.
LAST_PART = 1 / 3
FLAT = 0.05  # nats, by which the held-out loss may move in the last part
LEAST_TURN = 0.5  # radians, by which that part must be able to turn a vector. Else a flat loss shows nothing.


def convergence(
    earlier: pd.DataFrame, final: pd.DataFrame, turn: float, bootstrap: Bootstrap, undone: bool = False
) -> dict[str, Any]:
    """From the held-out answers before and after the last part. One that was `undone` may have raised the loss."""
    fall = bootstrap.estimate(bootstrap.mean(earlier.loss - final.loss))
    converged = turn >= LEAST_TURN and fall.high < FLAT and (undone or fall.value > -FLAT)
    return {"converged": bool(converged), **fall.named("loss_fall"), "last_turn": turn}


def spread(seeds: Sequence[pd.DataFrame]) -> dict[str, float]:
    """From each seed's answers."""
    iia = pd.Series([answers.hit_subspace.mean() for answers in seeds])
    effects = pd.Series([(answers.margin_subspace - answers.margin_none).mean() for answers in seeds])
    hits = {"iia_mean": iia.mean(), "iia_sd": iia.std(), "iia_min": iia.min(), "iia_max": iia.max()}
    return {"seeds": len(iia), **hits, "effect_min": effects.min(), "effect_max": effects.max()}
