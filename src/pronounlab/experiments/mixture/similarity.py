"""The Jensen-Shannon similarity, JSS = 1 - JSD, says how well a mixture matches the model (Table 5).

The fit of Eq. 3 needs its gradient, while the rivals' fit does without torch. So the functions take the `library`
that their arrays belong to: the module `torch`, or `NUMPY`.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import xlogy

#: numpy's counterparts of the functions that are needed of torch.
NUMPY = SimpleNamespace(exp=np.exp, log=np.log, xlogy=xlogy, stack=np.stack)
#: An array of numpy's, or a tensor of torch's.
Array = Any


def divergence(log_p: Array, q: Array, library: Any) -> Array:
    """Return the Jensen-Shannon divergence of two distributions over the last axis, in bits from 0 to 1.

    JSD(p, q) = [Σ p (log p - log m) + Σ q (log q - log m)] / (2 log 2), where m = (p + q) / 2.
    """
    log_m = library.log((library.exp(log_p) + q) / 2)
    p_terms = library.exp(log_p) * (log_p - log_m)
    q_log_q = library.xlogy(q, q)  # which is 0 where q is
    nats = (p_terms + q_log_q - q * log_m).sum(-1) / 2
    return nats / math.log(2)


def similarity(log_predicted: Array, observed_sums: Array, library: Any) -> np.ndarray:
    """Return the JSS of each variant of a mixture, averaged over the cells, as [1 + resamples, variants].

    `log_predicted` is [variants, cells, pronouns]. `observed_sums` is [1 + resamples, cells, pronouns], the sum of
    the model's distributions over each cell's rows. A cell does not count in a resample that has none of its rows.
    """
    cell_rows = observed_sums.sum(-1)  # each row's distribution sums to 1
    has_rows = cell_rows > 0
    observed = observed_sums / cell_rows[..., None].clip(min=1e-9)

    similarities = []
    for log_p in log_predicted:
        divergences = divergence(log_p, observed, library)  # [1 + resamples, cells]
        mean_divergence = (divergences * has_rows).sum(-1) / has_rows.sum(-1)
        similarities.append(1 - mean_divergence)
    return np.asarray(library.stack(similarities, 1))
