"""What the tables' codes are called in figures, LaTeX and the report."""

from collections.abc import Iterable, Mapping

import pandas as pd

from pronounlab.tasks.pronouns.mechanisms import ISOLATES

MECHANISMS = {"G": "binding", "R": "recency", "S": "stereotype"}
ALONE = {name: f"{word} alone" for name, word in MECHANISMS.items()}
#: By column. Any other value, such as a user's label, stays as it is.
VALUES: dict[str, Mapping[str, str]] = {
    **dict.fromkeys(["mechanism", "rotation", "first", "second"], MECHANISMS),
    "dataset": {name: f"{MECHANISMS[mechanism]} pairs" for name, mechanism in ISOLATES.items()},
    "group": {"NOM": "nominative", "ACC": "accusative", "POSS": "possessive"},
    "variant": {f"no_{name}": f"no {word}" for name, word in MECHANISMS.items()}
    | {"no_GR": ALONE["S"], "no_GS": ALONE["R"], "no_RS": ALONE["G"], "full": "all three", "prior": "best constant"},
    "terms": ALONE | {"GRS": "all three", "RS": "no binding"},
    "order": {"far": "introduction first", "near": "introduction last"},
    "method": {"lape": "LAPE", "sneuron": "sNeuron"},
    "threshold": {"min_effect_size": "effect size", "min_log_odds": "log odds", "min_rate": "activation rate"},
}
HEADINGS = {"rotation": "subspace", "dataset": "pairs", "index": "cells indexed by", "measure": "", "gender": "label"}


def in_words(table: pd.DataFrame, more: Mapping[str, Mapping[str, str]] = {}) -> pd.DataFrame:
    known = {column: words for column, words in {**VALUES, **more}.items() if column in table}
    return table.assign(**{column: table[column].replace(dict(words)) for column, words in known.items()})


def heading(column: str) -> str:
    return HEADINGS.get(column, column.replace("_", " "))


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Without their owners, unless two would then be alike."""
    short = {name: name.rpartition("/")[2] for name in models}
    return short if len(set(short.values())) == len(short) else {name: name for name in short}


def count_distractors(count: int) -> str:
    return f"{count or 'no'} distractor{'s' if count > 1 else ''}"


def first_run(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """One model's rows under its first condition or corpus, and that in brackets unless it goes without saying."""
    column = "condition" if "condition" in table else "corpus"
    name = table[column].iloc[0]
    return table[table[column] == name], "" if name == "main" else f" ({column} {name})"
