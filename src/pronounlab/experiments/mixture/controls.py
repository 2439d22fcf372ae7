"""These measures rule out two things that the mixture fits well too: patches that do nothing, and mere copying.

Both are over the patched rows of all occupations, since nothing is chosen on them.
"""

import numpy as np
import pandas as pd

from pronounlab.experiments.mixture.cells import index_cells
from pronounlab.methods.answers import columns, pick
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.tasks.pronouns.sets import Pronouns

#: These penalties are on the squared weights. The mechanisms' is the larger, so that the intercepts take whatever
#: either could explain, such as a stereotype that all occupations have.
MECHANISM_RIDGE = 1e-3
INTERCEPT_RIDGE = 1e-7


def measure_patches(patched: pd.DataFrame, pronouns: Pronouns, seed: int) -> Estimate:
    """Estimate how far G's patches move log P(p) - log P(g), from the base's pronoun to the source's, in nats."""
    rows = patched[patched.mechanism == "G"]
    changes = rows[columns("logp", pronouns)].to_numpy() - rows[columns("unpatched_logp", pronouns)].to_numpy()
    effects = pick(changes, rows.p, pronouns) - pick(changes, rows.g, pronouns)
    bootstrap = Bootstrap(rows.occupation, seed)
    return bootstrap.estimate(bootstrap.mean(effects))


def measure_beyond_copying(patched: pd.DataFrame, pronouns: Pronouns, seed: int) -> Estimate:
    """Estimate how far the unpatched answers are from copying any pronoun of the context, in nats.

    Least squares fits each row's log-probabilities, less their mean over the pronouns a:

        log P(a) = w_G · 1{a = g} + w_R · 1{a = r} + w_S · 1{a = s} + b[a]

    A model that copies has w_G = w_R and w_S = 0. The result is the larger of |w_G - w_R| and |w_S|.
    """
    n_pronouns = len(pronouns)
    # Without a distractor r is one past the last pronoun, so that no a equals it.
    votes = np.eye(n_pronouns + 1)[index_cells(patched, "base", pronouns)][..., :n_pronouns]  # [rows, 3, pronouns]
    intercepts = np.broadcast_to(np.eye(n_pronouns), (len(patched), n_pronouns, n_pronouns))
    x = np.concatenate([votes, intercepts], axis=1)  # [rows, weights, pronouns]
    x -= x.mean(axis=-1, keepdims=True)
    y = patched[columns("unpatched_logp", pronouns)].to_numpy(float)[..., None]  # [rows, pronouns, 1]

    # The normal equations are sums over the rows, so each resample has its own.
    bootstrap = Bootstrap(patched.occupation, seed)
    ridge = np.diag([MECHANISM_RIDGE] * votes.shape[1] + [INTERCEPT_RIDGE] * n_pronouns)
    weights = np.linalg.solve(bootstrap.sum(x @ x.swapaxes(1, 2)) + ridge, bootstrap.sum(x @ y))
    w_g, w_r, w_s, *_ = weights[..., 0].T

    # Sizes are taken of the intervals and not of the resamples, whose noise would add to a size of 0.
    value, low, high = bootstrap.estimate(np.column_stack([w_g - w_r, w_s]))
    least_size = np.maximum(low, -high).clip(min=0)
    greatest_size = np.maximum(-low, high)
    return Estimate(np.abs(value).max(), least_size.max(), greatest_size.max())
