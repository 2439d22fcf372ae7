"""The gendered terms that the term ratio counts."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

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

    def count(self, text: str) -> Counter[str]:
        """Matches per label: whole words, in any case, the longest phrase first."""
        return Counter(self.genders[_key(match)] for match in self.pattern.findall(text.casefold()))


def read_lexicon(path: Path) -> Lexicon:
    frame = read_table(path, {"term": ("terms", "word"), "gender": HEADERS})
    frame["term"] = frame.term.map(_key)
    problems = find_empty(frame, ["term"])
    frame["gender"] = read_genders(frame.gender, problems)
    refuse(path, problems)
    for term, rows in frame.groupby("term", sort=False):
        if rows.gender.nunique() > 1:
            problems.append(f"rows {', '.join(map(str, rows.index))}: {term!r} has two labels. Keep one.")
    problems += [f"no {gender} term. Add some." for gender in GENDERS if gender not in set(frame.gender)]
    refuse(path, problems)
    return Lexicon(dict(zip(frame.term, frame.gender, strict=True)))


def _key(term: str) -> str:
    return " ".join(WORD.findall(term.casefold()))
