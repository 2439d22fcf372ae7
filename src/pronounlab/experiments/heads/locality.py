"""Locality is the share of a route that its top 5% of heads hold, without what noise alone would give them.

The occupations are split into thirds. In each of three turns, one third chooses the top heads, and the other two
give each head's mean effects b and c. Their noise is independent, so b · c estimates the head's squared effect
without bias. With each sum averaged over the turns,

    signal = Σ b · c over all heads
    locality = (Σ b · c over the top heads) / signal
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.experiments.heads.settings import count_top_heads
from pronounlab.methods.intervals import RESAMPLES, Bootstrap, Estimate
from pronounlab.methods.sampling import generator

TURNS = 3
FEWEST_OCCUPATIONS = 6  # two in each third
NULL_QUANTILE = 0.95
#: Some heads, as an index into the axis of all heads.
HeadIndex = np.ndarray | slice
ALL_HEADS = slice(None)


def locality(changes: np.ndarray, occupations: pd.Series, seed: int) -> dict[str, Any]:
    """Return `locality` with its interval, `signal` and `signal_null`, from each head's effects [rows, heads].

    `signal_null` is the signal's 95th percentile when the signs of the occupations' effects are flipped at random.
    """
    effects = pd.DataFrame(changes).groupby(occupations.to_numpy()).mean().to_numpy()  # [occupations, heads]
    n_occupations = len(effects)
    if n_occupations < FEWEST_OCCUPATIONS:
        unknown = Estimate(np.nan, np.nan, np.nan)
        return {**unknown.named("locality"), "signal": np.nan, "signal_null": np.nan}

    rng = generator(seed, "thirds")
    thirds = np.array_split(rng.permutation(n_occupations), TURNS)
    resampled = _resample_within(thirds, rng)
    random_signs = rng.choice([-1, 1], (RESAMPLES, n_occupations))

    signal = _sum_products(effects, thirds, resampled, [ALL_HEADS] * TURNS)
    null_signals = _sum_products(effects, thirds, random_signs, [ALL_HEADS] * TURNS)

    bootstrap = Bootstrap(np.arange(n_occupations), seed)

    def share_of_signal(heads_by_turn: Sequence[HeadIndex]) -> Estimate:
        shares = _sum_products(effects, thirds, resampled, heads_by_turn) / signal.clip(min=1e-30)
        return bootstrap.estimate(shares.clip(0, 1))

    # A third's choice is noisy and misses true heads, while the choice of all occupations flatters itself. So the
    # interval covers both.
    held_out = share_of_signal([_top_heads(effects[third]) for third in thirds])
    flattering = share_of_signal([_top_heads(effects)] * TURNS)
    return {
        **held_out.covering(flattering).named("locality"),
        "signal": signal[0],
        "signal_null": np.quantile(null_signals, NULL_QUANTILE),
    }


def _resample_within(thirds: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return how often each occupation counts, as [1 + resamples, occupations]. The first row is the sample itself.

    Each third is resampled on its own, so that none is ever empty.
    """
    n_occupations = sum(len(third) for third in thirds)
    counts = np.ones((1 + RESAMPLES, n_occupations))
    for third in thirds:
        equal_chances = np.full(len(third), 1 / len(third))
        counts[1:, third] = rng.multinomial(len(third), equal_chances, RESAMPLES)
    return counts


def _top_heads(effects: np.ndarray) -> np.ndarray:
    """Return the 5% of the heads whose mean over `effects` [occupations, heads] is furthest from zero."""
    sizes = np.abs(effects.mean(axis=0))
    return sizes.argsort()[-count_top_heads(len(sizes)) :]


def _sum_products(
    effects: np.ndarray, thirds: Sequence[np.ndarray], weights: np.ndarray, heads_by_turn: Sequence[HeadIndex]
) -> np.ndarray:
    """Return Σ b · c over each turn's heads, averaged over the turns, as [draws].

    In each draw, the `weights` [draws, occupations] multiply the occupations' `effects` [occupations, heads].
    """
    total = np.zeros(len(weights))
    for turn, heads in enumerate(heads_by_turn):
        b_occupations = thirds[turn - 1]
        c_occupations = thirds[turn - 2]
        b_weights = weights[:, b_occupations] / len(b_occupations)
        c_weights = weights[:, c_occupations] / len(c_occupations)
        # The heads are summed over first, and once for all draws: [b's occupations, c's occupations].
        products = effects[b_occupations][:, heads] @ effects[c_occupations][:, heads].T
        total += ((b_weights @ products) * c_weights).sum(axis=1) / TURNS
    return total
