"""Give 95% intervals, mostly by a bootstrap over clusters of rows.

A *statistic* is an array whose first axis runs over the sample itself and then its resamples. Whatever is
computed from such arrays is a statistic too, so a difference or a ratio is paired. For example:

    bootstrap = Bootstrap(frame.group, seed)
    ratio = bootstrap.mean(frame.part) / bootstrap.mean(frame.whole)  # [1 + resamples]
    value, low, high = bootstrap.estimate(ratio)
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from pronounlab.methods.sampling import generator

RESAMPLES = 2000
LOW_QUANTILE = 0.025
HIGH_QUANTILE = 0.975
#: A normal variable's 95% interval reaches this many standard deviations to either side: 1.96.
Z = float(ndtri(HIGH_QUANTILE))


class Estimate(NamedTuple):
    """A value with its 95% interval. The three are numbers, or arrays of one shape."""

    value: Any
    low: Any
    high: Any

    def named(self, name: str) -> dict[str, Any]:
        """Give the three as a table's columns: `<name>`, `<name>_low` and `<name>_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def at_least(self, radius: Any) -> "Estimate":
        """Widen the interval until it reaches at least `radius` to either side of the value."""
        return self.covering(Estimate(self.value, self.value - radius, self.value + radius))

    def covering(self, other: "Estimate") -> "Estimate":
        """Widen the interval until it holds the other's too."""
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        return Estimate(self.value, low, high)


class Bootstrap:
    """Resamples of some rows, which draw whole clusters with replacement. `clusters` names each row's cluster."""

    def __init__(self, clusters: pd.Series | np.ndarray, seed: int) -> None:
        self.codes, names = pd.factorize(np.asarray(clusters), sort=True)  # each row's cluster, from 0
        self.clusters = len(names)
        self.weights = _draw_weights(self.clusters, RESAMPLES, seed)

    def sum(self, values: Any) -> np.ndarray:
        """Sum [rows, ...] over the rows of the sample and of each resample, which gives [1 + resamples, ...]."""
        values = np.asarray(values, float)
        cluster_sums = np.zeros((self.clusters, *values.shape[1:]))
        np.add.at(cluster_sums, self.codes, values)
        return np.tensordot(self.weights, cluster_sums, axes=1)

    def mean(self, values: Any) -> np.ndarray:
        """Average [rows, ...] over the rows of the sample and of each resample, which gives [1 + resamples, ...]."""
        sums = self.sum(values)
        row_counts = self.sum(np.ones(len(self.codes)))
        return np.asarray((sums.T / row_counts).T)

    def estimate(self, statistic: np.ndarray) -> Estimate:
        """Give a statistic's value on the sample, with a percentile interval from its resamples.

        The plain interval is too narrow for a dozen clusters. So its tails are moved out by as much as Student's t
        is wider than the normal distribution. For n clusters, with Phi the normal distribution function:

            tail = Phi(sqrt(n / (n - 1)) * (the 2.5% quantile of t with n - 1 degrees of freedom))

        With one cluster nothing is known of the spread, and the interval is unbounded.
        """
        n = self.clusters
        value = statistic[0]
        if n < 2:
            return Estimate(value, value - np.inf, value + np.inf)
        tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, LOW_QUANTILE))
        low, high = np.quantile(statistic[1:], [tail, 1 - tail], axis=0)
        return Estimate(value, np.minimum(low, value), np.maximum(high, value))

    def share(self, hits: Any) -> Estimate:
        """Estimate the share of rows that are hits, from [rows, ...].

        The interval holds Wilson's for independent rows. Otherwise that of a share of 0 or 1 would have no width.
        """
        resampled = self.estimate(self.mean(hits))
        narrowest = wilson(resampled.value, len(self.codes))
        low = np.clip(resampled.low, 0, narrowest.low)
        high = np.clip(resampled.high, narrowest.high, 1)
        return Estimate(resampled.value, low, high)

    def difference(self, hits: Any, others: Any) -> Estimate:
        """Estimate the share of `hits` less the share of `others`, which are both [rows, ...] on the same rows.

        The interval holds Newcombe's for independent rows. Otherwise equal hits would give it no width.
        """
        hits = np.asarray(hits, float)
        others = np.asarray(others, float)
        resampled = self.estimate(self.mean(hits - others))
        narrowest = newcombe(hits, others)
        low = np.clip(resampled.low, -1, narrowest.low)
        high = np.clip(resampled.high, narrowest.high, 1)
        return Estimate(resampled.value, low, high)


@lru_cache(4)  # a table's rows mostly have the same clusters
def _draw_weights(clusters: int, resamples: int, seed: int) -> np.ndarray:
    """Give [1 + resamples, clusters]: how often each cluster counts. In the sample itself, each counts once."""
    rng = generator(seed, "bootstrap")
    weights = np.ones((1 + resamples, clusters))
    for resample in range(1, 1 + resamples):
        drawn = rng.integers(clusters, size=clusters)
        weights[resample] = np.bincount(drawn, minlength=clusters)
    return weights


def wilson(share: Any, n: int) -> Estimate:
    """Give Wilson's interval for a share p of n independent rows.

    (p n + Z^2 / 2 +- Z sqrt(n p (1 - p) + Z^2 / 4)) / (n + Z^2)
    """
    centre = share * n + Z**2 / 2
    radius = Z * np.sqrt(n * share * (1 - share) + Z**2 / 4)
    low = (centre - radius) / (n + Z**2)
    high = (centre + radius) / (n + Z**2)
    return Estimate(share, np.clip(low, 0, share), np.clip(high, share, 1))


def newcombe(hits: np.ndarray, others: np.ndarray) -> Estimate:
    """Give the interval for a paired difference of shares, over independent rows: Newcombe (1998), method 10.

    Each end lies sqrt(a^2 - 2 phi a b + b^2) from the difference. Here a and b are how far the two shares' own
    Wilson intervals reach in the directions that move the difference that way, and phi is the rows' correlation.
    """
    n = len(hits)
    first = wilson(hits.mean(axis=0), n)
    second = wilson(others.mean(axis=0), n)

    covariance = (hits * others).mean(axis=0) - first.value * second.value
    covariance -= np.clip(covariance, 0, 1 / (2 * n))  # the method's correction for continuity
    deviations = np.sqrt(first.value * (1 - first.value) * second.value * (1 - second.value))
    phi = covariance / deviations.clip(min=1e-9)  # a share of 0 or 1 has no deviation

    def combine(a: Any, b: Any) -> Any:
        return np.sqrt(np.maximum(a**2 - 2 * phi * a * b + b**2, 0))

    difference = first.value - second.value
    low = difference - combine(first.value - first.low, second.high - second.value)
    high = difference + combine(first.high - first.value, second.value - second.low)
    return Estimate(difference, low, high)


def jackknife(statistic: np.ndarray) -> Estimate:
    """Give the jackknife's interval. The first axis runs over the sample, and then the same without each of n parts.

    radius = (the 97.5% quantile of t with n - 1 degrees of freedom) * sqrt((n - 1) * the variance of those n values)

    Where that is undefined, the interval is unbounded.
    """
    n = len(statistic) - 1
    value = statistic[0]
    standard_error = np.sqrt((n - 1) * np.var(statistic[1:], axis=0))
    radius = stdtrit(n - 1, HIGH_QUANTILE) * standard_error
    radius = np.where(np.isnan(radius), np.inf, radius)
    return Estimate(value, value - radius, value + radius)
