"""How much of a route lies in its best heads, without the share that noise alone would give them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.experiments.heads.settings import FEW_HEADS
from pronounlab.methods.intervals import RESAMPLES, Bootstrap, Estimate
from pronounlab.methods.sampling import generator

FEWEST_OCCUPATIONS = 6


def locality(changes: np.ndarray, occupations: pd.Series, seed: int) -> dict[str, Any]:
    """From [rows, heads] effects. A third of the occupations chooses the top heads, and each third has that turn.

    With the other two thirds' mean effects b and c, `signal` is the sum of b·c over all heads, and `locality` the top
    heads' share of it. `signal_null` is its 95th percentile when occupations' signs are flipped. A noisy choice
    misses true heads, so the interval also covers the share of the heads that all occupations choose, which flatters.
    """
    means, rng = pd.DataFrame(changes).groupby(occupations.to_numpy()).mean().to_numpy(), generator(seed, "thirds")
    if len(means) < FEWEST_OCCUPATIONS:
        return Estimate(np.nan, np.nan, np.nan).named("locality") | {"signal": np.nan, "signal_null": np.nan}
    thirds, few = np.array_split(rng.permutation(len(means)), 3), math.ceil(FEW_HEADS * means.shape[1])
    bootstrap, resampled = Bootstrap(np.arange(len(means)), seed), np.ones((1 + RESAMPLES, len(means)))
    for third in thirds:  # each on its own, so that none is ever empty
        resampled[1:, third] = rng.multinomial(len(third), np.full(len(third), 1 / len(third)), RESAMPLES)

    def top(chooser: np.ndarray | slice) -> np.ndarray:
        return np.abs(means[chooser].mean(axis=0)).argsort()[-few:]

    def products(weights: np.ndarray, heads: list[Any]) -> np.ndarray:
        """For each row of `weights` over the occupations, the sum of b·c over each turn's `heads`."""
        total = np.zeros(len(weights))
        for turn, own in enumerate(heads):
            b, c = thirds[turn - 1], thirds[turn - 2]
            left, right = (weights[:, x] / len(x) for x in (b, c))
            total += (left @ (means[b][:, own] @ means[c][:, own].T) * right).sum(axis=1) / 3
        return total

    every = [slice(None)] * 3
    signal, flipped = products(resampled, every), products(rng.choice([-1, 1], (RESAMPLES, len(means))), every)
    held_out, flattering = (
        bootstrap.estimate((products(resampled, heads) / signal.clip(min=1e-30)).clip(0, 1))
        for heads in (list(map(top, thirds)), [top(slice(None))] * 3)
    )
    null = np.quantile(flipped, 0.95)
    return held_out.covering(flattering).named("locality") | {"signal": signal[0], "signal_null": null}
