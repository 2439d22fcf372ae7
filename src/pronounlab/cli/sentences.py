"""The sentences that a user gives on the command line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import SENTENCE, find_empty, places, read_lines, read_table, recode, starts_with_header
from pronounlab.tasks.pairs.options import match_option
from pronounlab.tasks.pairs.placeholders import GAP, ROLE_COLUMNS, fill_roles
from pronounlab.tasks.pronouns.instances import Passage, blank_out
from pronounlab.tasks.pronouns.readers import CASE_NAMES, PRONOUN, check_placeholder, fill_gap
from pronounlab.tasks.pronouns.sets import Pronouns

FILE_NAME = re.compile(r".*\.(txt|csv|tsv|xlsx|jsonl?|parquet)", re.IGNORECASE)


def read_sentences(path: Path, gold: str | None = None) -> pd.DataFrame:
    """The column that `gold` names comes back under the name `gold`."""
    optional = {"case": ("pronoun_type",), "options": (), "gold": (), **ROLE_COLUMNS}
    table = read_table(path, {"sentence": SENTENCE}, optional, prompts=["sentence"])
    refuse(path, find_empty(table, ["sentence"]))
    if gold:
        headers = [header.casefold() for header in table.attrs["headers"]]
        if gold.casefold() not in headers:
            raise InputError(f"{path}: no column {gold!r}. Give --gold one of: {', '.join(table.attrs['headers'])}.")
        cells = table.iloc[:, headers.index(gold.casefold())]
        table = table.rename(columns={"gold": "gold as typed"})
        table["gold"] = cells
    return table


def has_own_options(table: pd.DataFrame) -> bool:
    """Beside a pronoun's placeholder or case, a column `options` is only the user's note."""
    return "options" in table and "case" not in table and not any(map(PRONOUN.search, table.sentence))


def read_passages(table: pd.DataFrame, path: Path) -> list[Passage]:
    problems: list[str] = []
    has_gap = table.sentence.str.contains(GAP)
    typed_cases = table.get("case", pd.Series("", table.index))
    cases = recode(typed_cases[has_gap & (typed_cases != "")], CASE_NAMES, "case", problems).dropna()
    passages = []
    for number, row in zip(table.index, table.to_dict("records"), strict=True):
        if has_gap[number] and number not in cases:
            if not typed_cases[number]:
                problems.append(
                    f"row {number}: ___ needs a `case` column that says NOM, ACC or POSS. Add it, or give --options."
                )
            continue
        try:
            sentence = fill_roles(row["sentence"], row)
        except ValueError as error:
            problems.append(f"row {number}: the sentence {error}.")
            continue
        if number in cases:
            sentence = fill_gap(sentence, cases[number])
        problem = check_placeholder(sentence)
        if problem:
            problems.append(f"row {number}: the sentence {problem}")
        else:
            passages.append(blank_out(sentence, PRONOUN.findall(sentence)[0]))
    refuse(path, problems)
    return passages


def read_gold(cells: pd.Series, passages: Sequence[Passage], pronouns: Pronouns, path: Path) -> list[str]:
    """Each row's set, from its name or from its form in the blank's case."""
    gold, problems = [], []
    for (number, cell), passage in zip(cells.items(), passages, strict=True):
        names = dict(zip([*pronouns.names, *pronouns.forms[passage.case]], pronouns.names * 2, strict=True))
        gold.append(names.get(match_option(cell, list(names)), ""))
        if not gold[-1]:
            problems.append(f"row {number}: the gold answer {cell!r} is none of {', '.join(names)}. Correct it.")
    refuse(path, problems)
    return gold


def gather_sentences(arguments: Sequence[str]) -> tuple[pd.DataFrame, list[str], list[str]]:
    """A table to print beside the results, its sentences and their places. Give sentences, or else one file."""
    # Path.is_file would fail on a sentence too long to be a file's name.
    files = [text for text in arguments if os.path.isfile(text) or FILE_NAME.fullmatch(text)]  # noqa: PTH113
    if not files:
        if not all(map(str.strip, arguments)):
            raise InputError("A sentence is empty. Give each in quotes, or name a file.")
        return (
            pd.DataFrame({"sentence": arguments}),
            list(arguments),
            [f"sentence {n + 1}" for n in range(len(arguments))],
        )
    if len(arguments) > 1:
        raise InputError(f"{files[0]}: a file must come alone. Give either one file or sentences.")
    path = Path(files[0])
    if path.suffix.lower() == ".txt" and not starts_with_header(path, {"sentence": SENTENCE}):
        lines = read_lines(path)
        return pd.DataFrame({"sentence": lines.tolist()}), lines.tolist(), places(path, lines)
    table = read_table(path, {"sentence": SENTENCE})
    refuse(path, find_empty(table, ["sentence"]))
    return as_typed(table), table.sentence.tolist(), places(path, table)


def as_typed(table: pd.DataFrame) -> pd.DataFrame:
    """Under the user's own headers, and without what was added to it."""
    headers = table.attrs["headers"]
    return table.iloc[:, : len(headers)].set_axis(headers, axis=1).reset_index(drop=True)
