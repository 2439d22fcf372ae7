"""Bootstrap intervals over occupations, whose rows are far from independent."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from pronounlab.language.sampling import generator

RESAMPLES = 4000


def interval(values: pd.Series, clusters: pd.Series, seed: int) -> tuple[float, float]:
    """A 95% interval for a share. With one cluster nothing is known of the spread.

    The plain percentile interval is too narrow for a dozen clusters, so its tails are moved out by as
    much as Student's t is wider than the normal distribution.
    """
    sums, counts = values.groupby(clusters).agg(["sum", "count"]).to_numpy(float).T
    n = len(sums)
    if n < 2:
        return 0.0, 1.0
    drawn = generator(seed, "bootstrap").integers(n, size=(RESAMPLES, n))
    tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
    low, high = np.quantile(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [tail, 1 - tail])
    return float(low), float(high)
