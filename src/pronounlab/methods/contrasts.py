"""Which neurons are truly higher for one label, from sums over sentences. Arrays are [labels, layers, neurons]."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from pronounlab.methods.intervals import Z

BLOCKS = 8  # parts of the corpus, for the jackknife and the two halves
DISCOVERY_RATE = 0.05
LARGE = 0.8  # standard deviations between sentences
ROUNDING = 1e-6  # of a sum of squares in float32


class Contrast(NamedTuple):
    """A label's mean less that of the other labels."""

    t: np.ndarray
    freedom: float
    size: np.ndarray  # in standard deviations between sentences
    error: np.ndarray  # of the size


def find_neurons(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`sums` are those of `sum_activations`. The test is paired if most sentences have all their versions.

    `large_counts` is [the corpus and then all but each block, (surely, as measured, possibly), layers]: the neurons
    with a large effect for any label. `halves` is [labels, (in both, in either)], of two halves' significant sets.
    """
    paired, blocks = 2 * sums["contrast_count"].sum() >= sums["sentence_count"].sum(), sums["sentence_count"].shape[1]
    every, odd = np.ones(blocks), np.arange(blocks) % 2
    whole = contrast(sums, every, paired)
    least, counts = least_significant(whole), []
    for part in (whole, *(contrast(sums, kept, paired) for kept in 1 - np.eye(blocks))):
        significant = part.t >= least
        large = significant & (part.size - Z * part.error >= LARGE), significant & (part.size >= LARGE)
        counts.append([own.any(axis=0).sum(axis=1) for own in (*large, part.size + Z * part.error >= LARGE)])
    first, second = (half.t >= least_significant(half) for half in (contrast(sums, x, paired) for x in (odd, 1 - odd)))
    return {
        "significant": whole.t >= least,
        "large": (whole.t >= least) & (whole.size >= LARGE),
        "large_counts": np.array(counts),
        "halves": np.stack([(first & second).sum(axis=(1, 2)), (first | second).sum(axis=(1, 2))], axis=1),
        "sentences": sums["sentence_count"].sum(axis=1),
    }


def contrast(sums: Mapping[str, np.ndarray], kept: np.ndarray, paired: bool) -> Contrast:
    """Over the blocks that are `kept`. Without pairs, it is Welch's test with the fewest degrees of freedom."""
    n, mean, variance = _moments(sums, "sentence", kept)
    spread = np.sqrt(variance.mean(axis=0))
    if paired:
        n, difference, own = _moments(sums, "contrast", kept)
        error = np.sqrt(own / n)
    else:
        others, errors = len(n) - 1, variance / n
        difference = mean - (mean.sum(axis=0) - mean) / others
        error = np.sqrt(errors + (errors.sum(axis=0) - errors) / others**2)
    if n.min() < 2:
        return Contrast(np.zeros_like(mean), 1, np.zeros_like(mean), np.full_like(mean, np.inf))
    return Contrast(difference / error, float(n.min() - 1), difference / spread, error / spread)


def least_significant(found: Contrast) -> float:
    """The t from which Benjamini and Hochberg's procedure rejects, over all labels and neurons and one-sided."""
    ordered = np.sort(found.t[found.t > 1])[::-1]
    rejected = stdtr(found.freedom, -ordered) <= DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / found.t.size
    return float(ordered[rejected][-1]) if rejected.any() else np.inf


def _moments(sums: Mapping[str, np.ndarray], kind: str, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = (sums[f"{kind}_count"] @ kept).clip(min=1)[:, None, None]
    mean, squares = (np.einsum("abcd,b->acd", sums[f"{kind}_{name}"], kept) / n for name in ("sum", "squares"))
    return n, mean, np.maximum(squares - mean**2, ROUNDING * squares + 1e-30) * n / np.maximum(n - 1, 1)
