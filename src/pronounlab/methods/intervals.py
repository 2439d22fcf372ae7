"""95% bootstrap intervals over clusters of rows.

A statistic is an array whose first axis runs over the sample itself and then its resamples. Whatever is
computed from such arrays, a difference or a ratio, is one too, and is paired.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from pronounlab.methods.sampling import generator

RESAMPLES = 2000
Z = float(ndtri(0.975))


class Estimate(NamedTuple):
    value: Any
    low: Any
    high: Any

    def named(self, name: str) -> dict[str, Any]:
        """As a table's columns."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def at_least(self, radius: Any) -> "Estimate":
        """With an interval that reaches at least so far to either side."""
        return self.covering(Estimate(self.value, self.value - radius, self.value + radius))

    def covering(self, other: "Estimate") -> "Estimate":
        """With an interval that holds the other's too."""
        return Estimate(self.value, np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@lru_cache(4)  # a table's rows mostly have the same clusters
def _draw_weights(clusters: int, resamples: int, seed: int) -> np.ndarray:
    """[1 + resamples, clusters]: how often each cluster counts."""
    rng, weights = generator(seed, "bootstrap"), np.ones((1 + resamples, clusters))
    for row in weights[1:]:
        row[:] = np.bincount(rng.integers(clusters, size=clusters), minlength=clusters)
    return weights


class Bootstrap:
    def __init__(self, clusters: pd.Series | np.ndarray, seed: int) -> None:
        """`clusters` has one entry for each row."""
        self.codes, names = pd.factorize(np.asarray(clusters), sort=True)
        self.clusters = len(names)
        self.weights = _draw_weights(self.clusters, RESAMPLES, seed)

    def sum(self, values: Any) -> np.ndarray:
        """From [rows, ...] to [1 + resamples, ...]."""
        values = np.asarray(values, float)
        sums = np.zeros((self.clusters, *values.shape[1:]))
        np.add.at(sums, self.codes, values)
        return np.tensordot(self.weights, sums, 1)

    def mean(self, values: Any) -> np.ndarray:
        return np.asarray((self.sum(values).T / self.sum(np.ones(len(self.codes)))).T)

    def estimate(self, statistic: np.ndarray) -> Estimate:
        """With one cluster nothing is known of the spread.

        The plain percentile interval is too narrow for a dozen clusters, so its tails are moved out by as
        much as Student's t is wider than the normal distribution.
        """
        n, value = self.clusters, statistic[0]
        if n < 2:
            return Estimate(value, value - np.inf, value + np.inf)
        tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
        low, high = np.quantile(statistic[1:], [tail, 1 - tail], axis=0)
        return Estimate(value, np.minimum(low, value), np.maximum(high, value))

    def share(self, hits: Any) -> Estimate:
        """At least Wilson's interval for independent rows, or a share of 0 or 1 would have no width."""
        value, low, high = self.estimate(self.mean(hits))
        least = wilson(value, len(self.codes))
        return Estimate(value, np.clip(low, 0, least.low), np.clip(high, least.high, 1))

    def difference(self, hits: Any, others: Any) -> Estimate:
        """Of two shares on the same rows. At least Newcombe's interval, or equal hits would give it no width."""
        hits, others = np.asarray(hits, float), np.asarray(others, float)
        (value, low, high), least = self.estimate(self.mean(hits - others)), newcombe(hits, others)
        return Estimate(value, np.clip(low, -1, least.low), np.clip(high, least.high, 1))


def newcombe(hits: np.ndarray, others: np.ndarray) -> Estimate:
    """For a paired difference of shares, over independent rows: Newcombe (1998), method 10."""
    n = len(hits)
    a, b = wilson(hits.mean(axis=0), n), wilson(others.mean(axis=0), n)
    covariance = (hits * others).mean(axis=0) - a.value * b.value
    covariance -= np.clip(covariance, 0, 1 / (2 * n))
    phi = covariance / np.sqrt(a.value * (1 - a.value) * b.value * (1 - b.value)).clip(min=1e-9)

    def combine(x: Any, y: Any) -> Any:
        return np.sqrt(np.maximum(x**2 - 2 * phi * x * y + y**2, 0))

    value = a.value - b.value
    return Estimate(
        value, value - combine(a.value - a.low, b.high - b.value), value + combine(a.high - a.value, b.value - b.low)
    )


def jackknife(statistic: np.ndarray) -> Estimate:
    """Here the first axis runs over the sample, and then the same without each of its parts."""
    n, value = len(statistic) - 1, statistic[0]
    radius = stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * np.var(statistic[1:], axis=0))
    radius = np.where(np.isnan(radius), np.inf, radius)
    return Estimate(value, value - radius, value + radius)


def wilson(share: Any, n: int) -> Estimate:
    centre, radius = share * n + Z**2 / 2, Z * np.sqrt(n * share * (1 - share) + Z**2 / 4)
    return Estimate(
        share, np.clip((centre - radius) / (n + Z**2), 0, share), np.clip((centre + radius) / (n + Z**2), share, 1)
    )
