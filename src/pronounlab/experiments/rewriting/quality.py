"""What a term ratio cannot tell: whether a rewrite is any good."""

import re
from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from pronounlab.methods.sampling import generator
from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.gender.lexicon import Lexicon, content_kept
from pronounlab.tasks.gender.versions import words

# A phrase three times in a row, or one of at least four words twice.
LOOP = re.compile(r"(?<!\S)(?:((?:\S+ )+?)\1\1|((?:\S+ ){4,}?)\2)")
# A few characters eight times in a row, unless they are part of a number.
STUTTER = re.compile(r"(\D{1,8}?)\1{7}")
LIKELIHOODS = ["logp_target", "logp_others", "log_odds", "accuracy"]
EMPTY, LACKING = "(empty reply)", "(no test sentence has this label)"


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


def compare_quality(masked: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    return compare(masked, unmasked, partial(judge_rewrites, lexicon=lexicon))


def compare(
    masked: pd.DataFrame, unmasked: pd.DataFrame, judge: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Means for each kept label and target, beside the unmasked ones for that target."""
    groups = judge(masked).groupby([masked.keep, masked.target], sort=False)
    baseline = judge(unmasked).groupby(unmasked.target).mean().add_prefix("unmasked_")
    return groups.size().to_frame("n").join(groups.mean()).reset_index().join(baseline, on="target")


def judge_versions(scores: pd.DataFrame) -> pd.DataFrame:
    """The target's version against the others."""
    labels = [column.removeprefix("logp_") for column in scores if column.startswith("logp_")]
    logp = scores[[f"logp_{label}" for label in labels]].to_numpy(float)
    is_target = scores.target.to_numpy()[:, None] == np.array(labels)
    target, others = logp[is_target], logp[~is_target].reshape(-1, len(labels) - 1)
    measures = target, others.mean(axis=1), target - np.logaddexp.reduce(others, axis=1), target > others.max(axis=1)
    return pd.DataFrame(dict(zip(LIKELIHOODS, measures, strict=True)), index=scores.index)


def compare_likelihoods(masked: pd.DataFrame, unmasked: pd.DataFrame) -> pd.DataFrame:
    """No rows for a corpus that is not parallel."""
    return compare(masked, unmasked, judge_versions)


def draw_cases(masked: pd.DataFrame, unmasked: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Table 12. The draw never sees a reply, and gives every model and method the same sentences."""
    cases = []
    for source, target in permutations(labels_of(unmasked.target), 2):
        plain, kept = (
            frame[(frame.gender == source) & (frame.target == target)]
            for frame in (unmasked, masked[masked.keep == target])
        )
        texts = [LACKING] * 3
        if len(plain):
            row = generator(seed, f"case {source} {target}").integers(len(plain))
            texts = [plain.sentence.iloc[row], plain.reply.iloc[row] or EMPTY, kept.reply.iloc[row] or EMPTY]
        cases.append((source, target, *texts))
    return pd.DataFrame(cases, columns=["source", "target", "sentence", "unmasked", "masked"])
