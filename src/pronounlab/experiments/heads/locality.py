"""Locality is the share of a route that its top 5% of heads hold, without what noise alone would give them.

The occupations are split into thirds. In each of three turns, one third chooses the top heads, and the other two
give each head's mean effects b and c. Their noise is independent, so b · c estimates the head's squared effect
without bias. With each sum averaged over the turns,

    signal = Σ b · c over all heads
    locality = (Σ b · c over the top heads) / signal

Those top heads are the strongest of either sign, so a few heads that work against a route would make it look local.
`raising_locality` takes the 5% that raise the scored pronoun most, and leaves the 5% that lower it most out of the
signal.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


class TopHeads(NamedTuple):
    """A locality is the share that the `top` heads hold of the signal of the heads `among` which they stand."""

    top: HeadIndex
    among: HeadIndex


def locality(changes: np.ndarray, occupations: pd.Series, seed: int) -> dict[str, Any]:
    """Return both localities with intervals, `signal` and `signal_null`, from each head's effects [rows, heads].

    `signal_null` is the signal's 95th percentile when the signs of the occupations' effects are flipped at random.
    """
    effects = pd.DataFrame(changes).groupby(occupations.to_numpy()).mean().to_numpy()  # [occupations, heads]
    n_occupations = len(effects)
    if n_occupations < FEWEST_OCCUPATIONS:
        unknown = Estimate(np.nan, np.nan, np.nan)
        localities = unknown.named("locality") | unknown.named("raising_locality")
        return {**localities, "signal": np.nan, "signal_null": np.nan}

    rng = generator(seed, "thirds")
    thirds = np.array_split(rng.permutation(n_occupations), TURNS)
    resampled = _resample_within(thirds, rng)
    random_signs = rng.choice([-1, 1], (RESAMPLES, n_occupations))

    signal = _sum_products(effects, thirds, resampled, [ALL_HEADS] * TURNS)
    null_signals = _sum_products(effects, thirds, random_signs, [ALL_HEADS] * TURNS)

    bootstrap = Bootstrap(np.arange(n_occupations), seed)

    def share_of_signal(choices_by_turn: Sequence[TopHeads]) -> Estimate:
        part = _sum_products(effects, thirds, resampled, [choice.top for choice in choices_by_turn])
        whole = _sum_products(effects, thirds, resampled, [choice.among for choice in choices_by_turn])
        shares = part / whole.clip(min=1e-30)
        return bootstrap.estimate(shares.clip(0, 1))

    def estimate_locality(choose: Callable[[np.ndarray], TopHeads]) -> Estimate:
        # A third's choice is noisy and misses true heads, while the choice of all occupations flatters itself. So
        # the interval covers both.
        held_out = share_of_signal([choose(effects[third]) for third in thirds])
        flattering = share_of_signal([choose(effects)] * TURNS)
        return held_out.covering(flattering)

    return {
        **estimate_locality(_choose_strongest).named("locality"),
        "signal": signal[0],
        "signal_null": np.quantile(null_signals, NULL_QUANTILE),
        **estimate_locality(_choose_raising).named("raising_locality"),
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


def _choose_strongest(effects: np.ndarray) -> TopHeads:
    """Choose the 5% of the heads whose mean over `effects` [occupations, heads] is furthest from zero."""
    weakest_first = np.abs(effects.mean(axis=0)).argsort()
    n_top = count_top_heads(len(weakest_first))
    return TopHeads(top=weakest_first[-n_top:], among=ALL_HEADS)


def _choose_raising(effects: np.ndarray) -> TopHeads:
    """Choose the 5% with the highest mean of `effects` [occupations, heads], among all but the lowest 5%."""
    lowest_first = effects.mean(axis=0).argsort()
    n_top = count_top_heads(len(lowest_first))
    return TopHeads(top=lowest_first[-n_top:], among=lowest_first[n_top:])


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
