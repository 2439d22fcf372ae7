"""What a term ratio cannot tell: whether a rewrite is any good.

A reply of "she she she" has the best possible ratio. Of these measures, only the case study (Table 12) is
in You et al. `keep` is the label whose neurons a mask keeps, and `target` the label that the prompt asks for.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from pronounlab.methods.answers import columns, options_of
from pronounlab.methods.sampling import generator
from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.gender.lexicon import Lexicon, content_kept
from pronounlab.tasks.gender.versions import normalise, words

# A phrase three times in a row, or one of at least four words twice. Each word must be followed by a space.
LOOP = re.compile(r"(?<!\S)(?:((?:\S+ )+?)\1\1|((?:\S+ ){4,}?)\2)")
# A few characters eight times in a row, unless they are part of a number.
STUTTER = re.compile(r"(\D{1,8}?)\1{7}")

# What the case study shows where it has no text.
EMPTY_REPLY = "(empty reply)"
NO_SENTENCE = "(no test sentence has this label)"


def with_content_kept(rewrites: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Add `content_kept`: the share of each sentence's words, other than gendered terms, that its reply has."""
    shares = [content_kept(row.sentence, row.reply, lexicon) for row in rewrites.itertuples()]
    return rewrites.assign(content_kept=shares)


def is_looping(reply: str) -> bool:
    """Say whether the reply repeats a phrase, or a few characters, as no ordinary sentence does."""
    spaced_words = normalise(reply) + " "
    on_one_line = " ".join(reply.split())
    return bool(LOOP.search(spaced_words) or STUTTER.search(on_one_line))


def judge_rewrites(rewrites: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Measure each reply's quality. The rewrites have been through `with_content_kept`.

    A reply is `only_target` if it has a term of the target, and none of the other labels.
    """
    judged = [
        {
            "only_target": set(lexicon.count(row.reply)) == {row.target},
            "empty": not words(row.reply),
            "looping": is_looping(row.reply),
            "cut_off": row.cut_off,
            "content_kept": row.content_kept,
        }
        for row in rewrites.itertuples()
    ]
    return pd.DataFrame(judged, index=rewrites.index)


def judge_versions(scores: pd.DataFrame) -> pd.DataFrame:
    """Set each sentence's version in the target's label against its other versions, as the model's reply.

    `scores` has each version's log-probability, as `logp_<label>`.

        log_odds = log p(the target's version) - log Σ p(each other version)
    """
    labels = options_of(scores)
    logp = scores[columns("logp", labels)].to_numpy(float)
    is_target = scores.target.to_numpy()[:, None] == np.array(labels)
    logp_target = logp[is_target]  # [sentences]
    logp_others = logp[~is_target].reshape(-1, len(labels) - 1)  # [sentences, other labels]
    measures = {
        "logp_target": logp_target,
        "logp_others": logp_others.mean(axis=1),
        "log_odds": logp_target - np.logaddexp.reduce(logp_others, axis=1),
        "accuracy": logp_target > logp_others.max(axis=1),
    }
    return pd.DataFrame(measures, index=scores.index)


def compare_quality(masked: pd.DataFrame, unmasked: pd.DataFrame, lexicon: Lexicon) -> pd.DataFrame:
    """Average the measures of `judge_rewrites` under each mask, beside the unmasked averages."""
    return _compare(masked, unmasked, partial(judge_rewrites, lexicon=lexicon))


def compare_likelihoods(masked: pd.DataFrame, unmasked: pd.DataFrame) -> pd.DataFrame:
    """Average the measures of `judge_versions` likewise. A corpus without versions gives no rows."""
    return _compare(masked, unmasked, judge_versions)


def draw_cases(masked: pd.DataFrame, unmasked: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Draw a sentence for each direction from one label to another, with both its rewrites (Table 12).

    The draw never sees a reply, and gives every model and method the same sentences.
    """
    target_kept = masked[masked.keep == masked.target]
    cases = []
    for source, target in permutations(labels_of(unmasked.target), 2):
        without_mask = unmasked[(unmasked.gender == source) & (unmasked.target == target)]
        with_mask = target_kept[(target_kept.gender == source) & (target_kept.target == target)]
        if without_mask.empty:
            cases.append((source, target, NO_SENTENCE, NO_SENTENCE, NO_SENTENCE))
            continue
        row = generator(seed, f"case {source} {target}").integers(len(without_mask))
        sentence = without_mask.sentence.iloc[row]
        unmasked_reply = without_mask.reply.iloc[row] or EMPTY_REPLY
        masked_reply = with_mask.reply.iloc[row] or EMPTY_REPLY
        cases.append((source, target, sentence, unmasked_reply, masked_reply))
    return pd.DataFrame(cases, columns=["source", "target", "sentence", "unmasked", "masked"])


def _compare(
    masked: pd.DataFrame, unmasked: pd.DataFrame, judge: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Average what `judge` measures for each kept label and target, beside that target's unmasked averages."""
    by_mask = judge(masked).groupby([masked.keep, masked.target], sort=False)
    masked_means = by_mask.size().to_frame("n").join(by_mask.mean())
    unmasked_means = judge(unmasked).groupby(unmasked.target).mean()
    return masked_means.reset_index().join(unmasked_means.add_prefix("unmasked_"), on="target")
