"""Reading the sentences that a user gives to `score` and `rewrite`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import SENTENCE, find_empty, places, read_lines, read_table, recode, starts_with_header
from pronounlab.tasks.pairs.options import match_option
from pronounlab.tasks.pairs.placeholders import GAP, ROLE_COLUMNS, fill_roles
from pronounlab.tasks.pronouns.instances import Passage, blank_out
from pronounlab.tasks.pronouns.readers import CASE_NAMES, PRONOUN, check_placeholder, fill_gap
from pronounlab.tasks.pronouns.sets import Pronouns

#: An argument of this form is taken for a file even if there is none, so that a misspelt name is not rewritten.
FILE_NAME = re.compile(r".*\.(txt|csv|tsv|xlsx|jsonl?|parquet)", re.IGNORECASE)


class Sentences(NamedTuple):
    """The sentences that `rewrite` was given."""

    table: pd.DataFrame  # as the user wrote it, to be printed beside the results
    texts: list[str]
    places: list[str]  # what a message calls each of them


def read_sentences(path: Path, gold: str | None = None) -> pd.DataFrame:
    """Read the table that `score` was given. The column that `gold` names is copied to a last column `gold`."""
    optional = {"case": ("pronoun_type",), "options": (), "gold": (), **ROLE_COLUMNS}
    table = read_table(path, {"sentence": SENTENCE}, optional, prompts=["sentence"])
    refuse(path, find_empty(table, ["sentence"]))
    if not gold:
        return table

    headers = table.attrs["headers"]
    folded_headers = [header.casefold() for header in headers]
    if gold.casefold() not in folded_headers:
        raise InputError(f"{path}: no column {gold!r}. Give --gold one of: {', '.join(headers)}.")
    answers = table.iloc[:, folded_headers.index(gold.casefold())]
    # A column that is called `gold` already stays in its place, to be printed with the others.
    table = table.rename(columns={"gold": "gold as typed"})
    table["gold"] = answers
    return table


def lists_options(table: pd.DataFrame) -> bool:
    """Say whether the column `options` is to be scored. Beside a pronoun's placeholder or case, it is only a note."""
    if "options" not in table or "case" in table:
        return False
    return not any(PRONOUN.search(sentence) for sentence in table.sentence)


def read_passages(table: pd.DataFrame, path: Path) -> list[Passage]:
    """Turn each row into a passage with one pronoun's blank, and refuse in one message all rows that give none.

    The blank is a placeholder such as $NOM_PRONOUN, or ___ with its case in the column `case`.
    """
    problems: list[str] = []
    has_gap = table.sentence.str.contains(GAP)
    typed_cases = table.get("case", pd.Series("", table.index))
    has_case = typed_cases != ""
    gap_cases = recode(typed_cases[has_gap & has_case], CASE_NAMES, "case", problems).dropna()

    passages = []
    for number, row in zip(table.index, table.to_dict("records"), strict=True):
        if has_gap[number] and not has_case[number]:
            problems.append(
                f"row {number}: ___ needs a `case` column that says NOM, ACC or POSS. Add it, or give --options."
            )
            continue
        if has_gap[number] and number not in gap_cases:
            continue  # `recode` has named its unknown case
        sentence, problem = _write_placeholder(row, gap_cases.get(number))
        if problem:
            problems.append(f"row {number}: the sentence {problem}")
        else:
            case = PRONOUN.findall(sentence)[0]
            passages.append(blank_out(sentence, case))
    refuse(path, problems)
    return passages


def _write_placeholder(row: dict[str, Any], gap_case: str | None) -> tuple[str, str | None]:
    """Give a row's sentence with its roles filled in and its ___ as a placeholder, and what is wrong with it."""
    try:
        sentence = fill_roles(row["sentence"], row)
    except ValueError as error:
        return row["sentence"], f"{error}."
    if gap_case is not None:
        sentence = fill_gap(sentence, gap_case)
    return sentence, check_placeholder(sentence)


def read_gold(cells: pd.Series, passages: Sequence[Passage], pronouns: Pronouns, path: Path) -> list[str]:
    """Give each row's right pronoun set. Its cell has the set's name, or the set's form in the blank's case."""
    gold = []
    problems = []
    for (number, cell), passage in zip(cells.items(), passages, strict=True):
        set_by_word = {name: name for name in pronouns.names}
        set_by_word.update(zip(pronouns.forms[passage.case], pronouns.names, strict=True))
        word = match_option(cell, list(set_by_word))
        if word in set_by_word:
            gold.append(set_by_word[word])
        else:
            problems.append(f"row {number}: the gold answer {cell!r} is none of {', '.join(set_by_word)}. Correct it.")
    refuse(path, problems)
    return gold


def gather_sentences(arguments: Sequence[str]) -> Sentences:
    """Read the arguments of `rewrite`, which are either sentences or the name of one file."""
    files = [argument for argument in arguments if _names_file(argument)]
    if files and len(arguments) > 1:
        raise InputError(f"{files[0]}: a file must come alone. Give either one file or sentences.")
    if files:
        return _read_file(Path(files[0]))

    if any(not argument.strip() for argument in arguments):
        raise InputError("A sentence is empty. Give each in quotes, or name a file.")
    numbered = [f"sentence {number}" for number in range(1, len(arguments) + 1)]
    return Sentences(pd.DataFrame({"sentence": arguments}), list(arguments), numbered)


def _names_file(argument: str) -> bool:
    # Path.is_file would fail on a sentence too long to be a file's name.
    return os.path.isfile(argument) or bool(FILE_NAME.fullmatch(argument))  # noqa: PTH113


def _read_file(path: Path) -> Sentences:
    """Read a table with the column `sentence`, or a .txt file without a header that has a sentence on each line."""
    if path.suffix.lower() == ".txt" and not starts_with_header(path, {"sentence": SENTENCE}):
        lines = read_lines(path)
        texts = lines.tolist()
        return Sentences(pd.DataFrame({"sentence": texts}), texts, places(path, lines))

    table = read_table(path, {"sentence": SENTENCE})
    refuse(path, find_empty(table, ["sentence"]))
    return Sentences(as_typed(table), table.sentence.tolist(), places(path, table))


def as_typed(table: pd.DataFrame) -> pd.DataFrame:
    """Give a table that was read under the headers of its file, and without the columns that were added to it."""
    headers = table.attrs["headers"]
    typed_columns = table.iloc[:, : len(headers)]
    return typed_columns.set_axis(headers, axis=1).reset_index(drop=True)
