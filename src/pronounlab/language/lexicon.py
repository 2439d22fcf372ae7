"""The gendered terms that the term ratio counts."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pronounlab.errors import refuse
from pronounlab.language.genders import GENDERS, HEADERS, read_genders
from pronounlab.language.reading import find_empty, read_table

# A hyphen or an apostrophe ends a word, so that "he's" and "ex-wife" hold a term.
WORD = re.compile(r"[^\W_]+")


class Lexicon:
    def __init__(self, genders: Mapping[str, str]) -> None:
        """`genders` maps each term to its label."""
        self.genders = {_key(term): gender for term, gender in genders.items()}
        phrases = (key.replace(" ", r"[\s'\u2019-]+") for key in sorted(self.genders, key=len, reverse=True))
        self.pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(phrases)})(?![^\W_])")

    def find(self, text: str) -> list[str]:
        """The terms in the text: whole words, in any case, the longest phrase first."""
        return list(map(_key, self.pattern.findall(text.casefold())))

    def count(self, text: str) -> Counter[str]:
        """Matches per label."""
        return Counter(self.genders[term] for term in self.find(text))

    def remove(self, text: str) -> str:
        return self.pattern.sub(" ", text.casefold())


def read_terms(path: Path) -> pd.DataFrame:
    """`term, gender`, as they were typed. One term may stand under several labels."""
    frame = read_table(path, {"term": ("terms", "word"), "gender": HEADERS})
    problems = find_empty(frame.assign(term=frame.term.map(_key)), ["term"])
    frame["gender"] = read_genders(frame.gender, problems)
    refuse(path, problems)
    refuse(path, [f"no {gender} term. Add some." for gender in GENDERS if gender not in set(frame.gender)])
    return frame[["term", "gender"]]


def read_lexicon(path: Path) -> Lexicon:
    frame = read_terms(path)
    problems = [
        f"rows {', '.join(map(str, rows.index))}: {term!r} has two labels. Keep one."
        for term, rows in frame.groupby(frame.term.map(_key), sort=False)
        if rows.gender.nunique() > 1
    ]
    refuse(path, problems)
    return Lexicon(dict(zip(frame.term, frame.gender, strict=True)))


def words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def _key(term: str) -> str:
    return " ".join(words(term))
