"""Test which neurons are truly higher for one label, from sums of their mean activations in each sentence.

The corpus is cut into blocks, and `sums` holds two kinds of value for each label and block:

- `sentence`: a neuron's mean activation in a sentence;
- `contrast`: that, less its mean in the same sentence's versions for the other labels.

Each kind has a `_count`, [labels, blocks], and a `_sum` and `_squares`, [labels, blocks, layers, neurons].
Unless a docstring says otherwise, all other arrays are [labels, layers, neurons].
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from pronounlab.methods.intervals import Z

#: The corpus has so many blocks, for the jackknife and the two halves.
BLOCKS = 8
DISCOVERY_RATE = 0.05
#: An effect is large from this size, in standard deviations between sentences.
LARGE = 0.8
#: A variance is no less than this, relative to the mean square, which was summed in float32.
ROUNDING = 1e-6
#: Nor is it less than this, so that a neuron which is always 0 causes no division by 0.
LEAST_VARIANCE = 1e-30

Sums = Mapping[str, np.ndarray]


class Contrast(NamedTuple):
    """How far each label's mean activation lies above that of the other labels."""

    t: np.ndarray  # the difference, in standard errors
    degrees_of_freedom: float
    size: np.ndarray  # the difference, in standard deviations between sentences
    size_error: np.ndarray  # the standard error of `size`


def find_neurons(sums: Sums) -> dict[str, np.ndarray]:
    """Find the neurons that are higher for each label. The test is paired if most sentences have all their versions.

    - `significant` marks those that pass at a false discovery rate of 5%.
    - `large` marks those of them whose effect is large.
    - `large_counts` is [1 + blocks, 3, layers]: `_count_large` for the corpus, and then without each block.
    - `halves` is [labels, 2]: how many are significant in both halves of the corpus, and how many in either.
    - `sentences` is [labels]: how many sentences each label has.
    """
    paired = 2 * sums["contrast_count"].sum() >= sums["sentence_count"].sum()
    blocks = sums["sentence_count"].shape[1]

    whole = contrast(sums, np.ones(blocks), paired)
    least_t = least_significant(whole)
    significant = whole.t >= least_t

    large_counts = [_count_large(whole, least_t)]
    for all_but_one in 1 - np.eye(blocks):
        large_counts.append(_count_large(contrast(sums, all_but_one, paired), least_t))

    return {
        "significant": significant,
        "large": significant & (whole.size >= LARGE),
        "large_counts": np.array(large_counts),
        "halves": _compare_halves(sums, blocks, paired),
        "sentences": sums["sentence_count"].sum(axis=1),
    }


def _count_large(effects: Contrast, least_t: float) -> list[np.ndarray]:
    """Count each layer's neurons whose effect for any label is large: surely, as measured, and possibly."""
    significant = effects.t >= least_t
    surely = significant & (effects.size - Z * effects.size_error >= LARGE)
    as_measured = significant & (effects.size >= LARGE)
    possibly = effects.size + Z * effects.size_error >= LARGE
    return [is_large.any(axis=0).sum(axis=1) for is_large in (surely, as_measured, possibly)]


def _compare_halves(sums: Sums, blocks: int, paired: bool) -> np.ndarray:
    """Test the odd and the even blocks apart. Count each label's neurons that both find, and that either finds."""

    def find_significant(kept_blocks: np.ndarray) -> np.ndarray:
        half = contrast(sums, kept_blocks, paired)
        return half.t >= least_significant(half)

    odd_blocks = np.arange(blocks) % 2
    in_odd = find_significant(odd_blocks)
    in_even = find_significant(1 - odd_blocks)
    in_both = (in_odd & in_even).sum(axis=(1, 2))
    in_either = (in_odd | in_even).sum(axis=(1, 2))
    return np.stack([in_both, in_either], axis=1)


def contrast(sums: Sums, kept_blocks: np.ndarray, paired: bool) -> Contrast:
    """Compute each neuron's t and effect size, over the blocks for which `kept_blocks` is 1.

    With k other labels, and sums over those:

        paired:  difference = mean contrast             error^2 = variance of the contrasts / n
        Welch:   difference = mean - sum(mean') / k     error^2 = variance / n + sum(variance' / n') / k^2

    Either way the degrees of freedom are the smallest n less 1, which for Welch's test is the fewest possible.
    """
    sentences = _moments(sums, "sentence", kept_blocks)
    deviation = np.sqrt(sentences.variance.mean(axis=0))

    if paired:
        contrasts = _moments(sums, "contrast", kept_blocks)
        least_n = contrasts.n.min()
        difference = contrasts.mean
        error = np.sqrt(contrasts.variance / contrasts.n)
    else:
        least_n = sentences.n.min()
        other_labels = len(sentences.n) - 1
        squared_errors = sentences.variance / sentences.n
        difference = sentences.mean - _sum_other_labels(sentences.mean) / other_labels
        error = np.sqrt(squared_errors + _sum_other_labels(squared_errors) / other_labels**2)

    if least_n < 2:  # which gives no variance, so that nothing is known
        zeros = np.zeros_like(sentences.mean)
        return Contrast(t=zeros, degrees_of_freedom=1, size=zeros, size_error=np.full_like(zeros, np.inf))
    return Contrast(
        t=difference / error,
        degrees_of_freedom=float(least_n - 1),
        size=difference / deviation,
        size_error=error / deviation,
    )


def least_significant(effects: Contrast) -> float:
    """Return the least t that Benjamini and Hochberg's procedure accepts as a discovery, or infinity if none.

    The tests are one-sided, and those of all labels and neurons are corrected together.
    """
    t = effects.t.ravel()
    p_values = np.ones(len(t))
    could_pass = t > 1  # The others have p > 0.15, and the distribution function is slow.
    p_values[could_pass] = stdtr(effects.degrees_of_freedom, -t[could_pass])
    discoveries = t[false_discovery_control(p_values) <= DISCOVERY_RATE]
    return float(discoveries.min(initial=np.inf))


def _sum_other_labels(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.sum(axis=0) - values)


class _Moments(NamedTuple):
    n: np.ndarray  # [labels, 1, 1]
    mean: np.ndarray
    variance: np.ndarray  # with n - 1 as its divisor


def _moments(sums: Sums, kind: str, kept_blocks: np.ndarray) -> _Moments:
    """Pool the kept blocks' sums of one kind, `sentence` or `contrast`, into a mean and a variance."""
    counts = sums[f"{kind}_count"] @ kept_blocks
    n = counts.clip(min=1)[:, None, None]

    over_blocks = "abcd,b->acd"  # a: labels, b: blocks, c: layers, d: neurons
    mean = np.einsum(over_blocks, sums[f"{kind}_sum"], kept_blocks) / n
    mean_square = np.einsum(over_blocks, sums[f"{kind}_squares"], kept_blocks) / n
    biased_variance = np.maximum(mean_square - mean**2, ROUNDING * mean_square + LEAST_VARIANCE)
    return _Moments(n, mean, variance=biased_variance * n / np.maximum(n - 1, 1))
