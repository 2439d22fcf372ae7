"""What a term ratio cannot tell: whether a rewrite is any good."""

import re
from functools import partial

import pandas as pd

from pronounlab.language.lexicon import Lexicon, content_kept
from pronounlab.language.terms import words
from pronounlab.neurons.comparing import compare

# A phrase three times in a row, or one of at least four words twice.
LOOP = re.compile(r"(?<!\S)(?:((?:\S+ )+?)\1\1|((?:\S+ ){4,}?)\2)")
# A few characters eight times in a row, unless they are part of a number.
STUTTER = re.compile(r"(\D{1,8}?)\1{7}")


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
