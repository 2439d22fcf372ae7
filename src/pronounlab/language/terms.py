"""Words, and tables of gendered terms."""

import re
from pathlib import Path

import pandas as pd

from pronounlab.errors import refuse
from pronounlab.language.genders import GENDERS, HEADERS, read_genders
from pronounlab.language.reading import find_empty, read_table

# A hyphen or an apostrophe ends a word, so that "he's" and "ex-wife" hold a term.
WORD = re.compile(r"[^\W_]+")


def words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def normalise(term: str) -> str:
    return " ".join(words(term))


def read_terms(path: Path) -> pd.DataFrame:
    """`term, gender`, as they were typed. One term may stand under several labels."""
    frame = read_table(path, {"term": ("terms", "word"), "gender": HEADERS})
    problems = find_empty(frame.assign(term=frame.term.map(normalise)), ["term"])
    frame["gender"] = read_genders(frame.gender, problems)
    problems += [f"no {gender} term. Add some." for gender in GENDERS if gender not in set(frame.gender)]
    refuse(path, problems)
    return frame[["term", "gender"]]
