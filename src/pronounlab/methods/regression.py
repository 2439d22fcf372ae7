"""Weigh what draws a model to an option, by least squares on the options' log-probabilities.

A *cue* marks some of a question's options, and has a weight in nats:

    log P(option) = the question's level + the sum of the weights of the cues that mark the option
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap

#: The fit ignores a combination of cues whose eigenvalue is below this fraction of the largest, which is rounding.
NEGLIGIBLE = 1e-10


class CueWeights(NamedTuple):
    """The fit in the sample and in each of its resamples."""

    weights: np.ndarray  # [1 + resamples, cues]. Of several that fit equally well, these have the least sum of squares.
    is_determined: np.ndarray  # [1 + resamples]: whether no other weights fit as well


def fit_cue_weights(marks: np.ndarray, logp: np.ndarray, questions: np.ndarray, bootstrap: Bootstrap) -> CueWeights:
    """Fit the cues' weights to lines that are each one option of one question.

    `marks` is [lines, cues]. `logp` and `questions` are [lines], and the bootstrap is over the same lines.
    """
    # Taking each question's mean off the marks fits its level, which then cancels out of the moments.
    x = pd.DataFrame(marks, dtype=float)
    x = (x - x.groupby(questions).transform("mean")).to_numpy()

    gram = bootstrap.sum(x[:, :, None] * x[:, None, :])
    moments = bootstrap.sum(x * logp[:, None])
    weights = np.einsum("bcd,bd->bc", np.linalg.pinv(gram, NEGLIGIBLE, hermitian=True), moments)

    eigenvalues = np.linalg.eigvalsh(gram)  # ascending
    return CueWeights(weights, is_determined=eigenvalues[:, 0] > NEGLIGIBLE * eigenvalues[:, -1])
