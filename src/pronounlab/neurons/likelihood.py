"""How likely a sentence's true versions are, as replies to the rewrite prompt."""

import numpy as np
import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.neurons.comparing import compare

LIKELIHOODS = ["logp_target", "logp_others", "log_odds", "accuracy"]


def judge_versions(scores: pd.DataFrame) -> pd.DataFrame:
    """The target's version against the other two."""
    logp = scores[[f"logp_{gender}" for gender in GENDERS]].to_numpy(float)
    is_target = scores.target.to_numpy()[:, None] == np.array(GENDERS)
    target, others = logp[is_target], logp[~is_target].reshape(-1, len(GENDERS) - 1)
    measures = target, others.mean(axis=1), target - np.logaddexp(*others.T), target > others.max(axis=1)
    return pd.DataFrame(dict(zip(LIKELIHOODS, measures, strict=True)), index=scores.index)


def compare_likelihoods(masked: pd.DataFrame, unmasked: pd.DataFrame) -> pd.DataFrame:
    """No rows for a corpus that is not parallel."""
    return compare(masked, unmasked, judge_versions)
