"""The tables hold codes, such as G or no_RS. Figures, LaTeX and the report put them in these words."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from pronounlab.tasks.pronouns.mechanisms import ISOLATES

MECHANISM_WORDS = {"G": "binding", "R": "recency", "S": "stereotype"}
#: The words for each column's codes. Any other value, such as a user's label, stays as it is.
WORDS_BY_COLUMN: dict[str, Mapping[str, str]] = {
    "mechanism": MECHANISM_WORDS,
    "rotation": MECHANISM_WORDS,
    "first": MECHANISM_WORDS,
    "second": MECHANISM_WORDS,
    "dataset": {dataset: f"{MECHANISM_WORDS[mechanism]} pairs" for dataset, mechanism in ISOLATES.items()},
    "group": {"NOM": "nominative", "ACC": "accusative", "POSS": "possessive"},
    "variant": {
        "no_G": "no binding",
        "no_R": "no recency",
        "no_S": "no stereotype",
        "no_GR": "stereotype alone",
        "no_GS": "recency alone",
        "no_RS": "binding alone",
        "full": "all three",
        "prior": "best constant",
    },
    "terms": {
        "G": "binding alone",
        "R": "recency alone",
        "S": "stereotype alone",
        "GRS": "all three",
        "RS": "no binding",
    },
    "order": {"far": "introduction first", "near": "introduction last"},
    "method": {"lape": "LAPE", "sneuron": "sNeuron"},
    "threshold": {"min_effect_size": "effect size", "min_log_odds": "log odds", "min_rate": "activation rate"},
}
#: The headings that are not simply their column's name.
HEADINGS = {"rotation": "subspace", "dataset": "pairs", "index": "cells indexed by", "measure": "", "gender": "label"}


def in_words(table: pd.DataFrame, more: Mapping[str, Mapping[str, str]] = {}) -> pd.DataFrame:
    """Return the table with its codes in words. `more` has words for further columns, or in place of the usual."""
    worded = {}
    for column, words in {**WORDS_BY_COLUMN, **more}.items():
        if column in table:
            worded[column] = table[column].replace(dict(words))
    return table.assign(**worded)


def heading(column: str) -> str:
    return HEADINGS.get(column, column.replace("_", " "))


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Map each model's name to the part after its owner. If two would then be alike, all keep their full names."""
    shortened = {name: name.split("/")[-1] for name in models}
    are_distinct = len(set(shortened.values())) == len(shortened)
    if are_distinct:
        return shortened
    return {name: name for name in shortened}


def count_distractors(count: int) -> str:
    if count == 0:
        return "no distractor"
    if count == 1:
        return "1 distractor"
    return f"{count} distractors"


def in_series(items: Sequence[str]) -> str:
    """Join the items as a sentence does: "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def percent(row: pd.Series, column: str) -> str:
    """Write a row's share with its interval, as in "40% (31 to 50%)"."""
    return f"{row[column]:.0%} ({percent_range(row, column)})"


def percent_range(row: pd.Series, column: str) -> str:
    """Write the interval of a row's share, as in "31 to 50%"."""
    return f"{100 * row[f'{column}_low']:.0f} to {row[f'{column}_high']:.0%}"


def first_run(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return one model's rows under its first condition or corpus, and a remark for a sentence about them.

    The remark is like " (condition cloze)", and is empty for the main condition.
    """
    column = "condition" if "condition" in table else "corpus"
    name = table[column].iloc[0]
    remark = "" if name == "main" else f" ({column} {name})"
    return table[table[column] == name], remark
