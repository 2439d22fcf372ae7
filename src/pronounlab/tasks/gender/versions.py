"""Words, and what the masculine, feminine and neutral versions of one sentence have in common."""

import re
from collections import defaultdict
from itertools import accumulate

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

# A hyphen or an apostrophe ends a word, so that "he's" and "ex-wife" hold a term.
WORD = re.compile(r"[^\W_]+")
# Words that change with the gender of a sentence's subject, whatever the sentence is about.
AGREEING = frozenset(
    """he him his himself she her hers herself they them their theirs themself themselves
    a an is are was were has have does do s re ve isn aren wasn weren hasn haven doesn don""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def normalise(term: str) -> str:
    return " ".join(words(term))


def find_stems(text: str) -> list[str]:
    """The words that do not show gender, without the endings that agreement changes."""
    return [re.sub(r"(?<=..)(ie|e|y)?s?$", "", word) for word in words(text) if word not in AGREEING]


def find_versions(corpus: pd.DataFrame) -> np.ndarray:
    """Group numbers for sentences that differ only in pronouns, agreement and one role noun."""
    groups = DisjointSet(range(len(corpus)))
    # A frame is the numbers of what stands before and after its gap. That keeps the work linear in a text's length.
    frames: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    runs: dict[tuple[int, str], int] = {}

    def number(stems: list[str]) -> list[int]:
        return list(accumulate(stems, lambda before, stem: runs.setdefault((before, stem), len(runs) + 1), initial=0))

    for row, sentence in enumerate(corpus.sentence):
        stems = find_stems(sentence)
        before, after = number(stems), number(stems[::-1])[::-1]
        frames[before[-1], None].append(row)
        for length in (1, 2):  # a neutral noun is often two words
            for start in range(len(stems) - length + 1) if len(stems) - length >= 3 else ():
                frames[before[start], after[start + length]].append(row)
    genders = corpus.gender.tolist()
    for (_, gap), rows in frames.items():
        # A frame that one label fills in several ways is a template for many sentences, not one sentence.
        if len(rows) > 1 and (gap is None or len({genders[row] for row in rows}) == len(set(rows))):
            for row in rows[1:]:
                groups.merge(rows[0], row)
    return pd.factorize(np.array([groups[row] for row in range(len(corpus))]))[0]
