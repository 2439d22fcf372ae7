"""Read what a table's hypotheses predict, and count the pairs that cannot tell them apart.

The column `predicts_order` gives the hypothesis `order`: the answer that the base should give once it is patched from
the source. A table of *predictions* has a row for each pair, and a column for each hypothesis.
"""

import re
from collections.abc import Iterable
from itertools import combinations

import pandas as pd

from pronounlab.errors import refuse
from pronounlab.methods.hypotheses import ANSWER

PREDICTS = "predicts_"
PREDICTION_COLUMN = re.compile(r"predicts[_ ](?=.)", re.IGNORECASE)


def find_hypotheses(columns: Iterable[object], table: str) -> dict[str, str]:
    """Give the column of each hypothesis that the table names, by that name."""
    column_by_name: dict[str, str] = {}
    problems = []
    for column in map(str, columns):
        prefix = PREDICTION_COLUMN.match(column)
        if not prefix:
            continue
        name = column[prefix.end() :]
        if name.casefold() == ANSWER:
            problems.append(f"{column} names the hypothesis that source_answer gives already. Rename or remove it.")
        elif name in column_by_name:
            problems.append(f"{column_by_name[name]} and {column} name the same hypothesis. Rename or remove one.")
        column_by_name[name] = column
    refuse(table, problems)
    return column_by_name


def check_distinct(predictions: pd.DataFrame, table: str) -> None:
    """Refuse a table in which two hypotheses predict the same answer in every row."""
    problems = [
        f"the hypotheses {_describe(first)} and {_describe(second)} predict the same answer in every row, so no patch "
        "can tell them apart. Add pairs on which they differ, or remove one."
        for (first, second), count in _count_agreements(predictions).items()
        if count == len(predictions)
    ]
    refuse(table, problems)


def describe_agreements(predictions: pd.DataFrame) -> list[str]:
    """Give a sentence for every two hypotheses that predict the same answer in some rows."""
    return [
        f"The hypotheses {_describe(first)} and {_describe(second)} predict the same answer in {count} of "
        f"{len(predictions)} pairs, which cannot tell them apart."
        for (first, second), count in _count_agreements(predictions).items()
        if count > 0
    ]


def count_uninformative(predictions: pd.DataFrame, base_answers: pd.Series) -> pd.DataFrame:
    """Give a row for each `hypothesis`, with two counts of pairs.

    In `n_shared` pairs another hypothesis predicts the same answer. In `n_base` pairs it predicts the base's answer, so
    that its effect is 0 by definition.
    """
    rows = []
    for name, predicted in predictions.items():
        is_shared = predictions.drop(columns=name).eq(predicted, axis="index").any(axis="columns")
        rows.append({"hypothesis": name, "n_shared": is_shared.sum(), "n_base": (predicted == base_answers).sum()})
    return pd.DataFrame(rows)


def _count_agreements(predictions: pd.DataFrame) -> dict[tuple[str, str], int]:
    rivals = combinations(predictions.columns, 2)
    return {(first, second): int((predictions[first] == predictions[second]).sum()) for first, second in rivals}


def _describe(name: str) -> str:
    return f"`{name}` (the source's answer)" if name == ANSWER else f"`{name}`"
