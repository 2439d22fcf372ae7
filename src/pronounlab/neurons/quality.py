"""What a term ratio cannot tell: whether a rewrite is any good."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.language.lexicon import Lexicon, words
from pronounlab.language.versions import content_kept

# A phrase three times in a row, or one of at least four words twice.
LOOP = re.compile(r"(?<!\S)(?:((?:\S+ )+?)\1\1|((?:\S+ ){4,}?)\2)")
# A few characters eight times in a row, unless they are part of a number.
STUTTER = re.compile(r"(\D{1,8}?)\1{7}")
LIKELIHOODS = ["logp_target", "logp_others", "log_odds", "accuracy"]


def is_looping(reply: str) -> bool:
    return bool(LOOP.search(" ".join(words(reply)) + " ") or STUTTER.search(" ".join(reply.split())))


def judge_rewrites(rewrites: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    judged = [
        {
            "only_target": set(lexicon.count(row.reply)) == {row.target},
            "empty": not words(row.reply),
            "looping": is_looping(row.reply),
            "cut_off": row.cut_off,
            "content_kept": content_kept(row.sentence, row.reply, lexicon),
        }
        for row in rewrites.itertuples()
    ]
    return pd.DataFrame(judged, index=rewrites.index)


def judge_versions(scores: pd.DataFrame) -> pd.DataFrame:
    """The target's version against the other two."""
    logp = scores[[f"logp_{gender}" for gender in GENDERS]].to_numpy(float)
    is_target = scores.target.to_numpy()[:, None] == np.array(GENDERS)
    target, others = logp[is_target], logp[~is_target].reshape(-1, len(GENDERS) - 1)
    measures = target, others.mean(axis=1), target - np.logaddexp(*others.T), target > others.max(axis=1)
    return pd.DataFrame(dict(zip(LIKELIHOODS, measures, strict=True)), index=scores.index)


def compare_quality(masked: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    return _compare(masked, unmasked, partial(judge_rewrites, lexicon=lexicon))


def compare_likelihoods(masked: pd.DataFrame, unmasked: pd.DataFrame) -> pd.DataFrame:
    """No rows for a corpus that is not parallel."""
    return _compare(masked, unmasked, judge_versions)


def _compare(
    masked: pd.DataFrame, unmasked: pd.DataFrame, judge: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Means for each kept label and target, beside the unmasked ones for that target."""
    groups = judge(masked).groupby([masked.keep, masked.target], sort=False)
    baseline = judge(unmasked).groupby(unmasked.target).mean().add_prefix("unmasked_")
    return groups.size().to_frame("n").join(groups.mean()).reset_index().join(baseline, on="target")
