"""Each reply's count of terms and words, from which term ratios are resampled."""

import numpy as np
import pandas as pd

from pronounlab.intervals import Bootstrap
from pronounlab.language.genders import GENDERS

COUNTS = [*GENDERS, "words"]
UNMASKED = [f"unmasked_{name}" for name in COUNTS]


def resample_ratios(tallies: pd.DataFrame, bootstrap: Bootstrap) -> tuple[np.ndarray, np.ndarray]:
    """The masked and the unmasked ratios in percent, each [1 + resamples, genders]. No words give 0."""
    masked, unmasked = (bootstrap.sum(tallies[names]) for names in (COUNTS, UNMASKED))
    return 100 * masked[:, :-1] / masked[:, -1:].clip(min=1), 100 * unmasked[:, :-1] / unmasked[:, -1:].clip(min=1)
