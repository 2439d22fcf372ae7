"""Reading the sentences that a user gives to `score` and `rewrite`."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import SENTENCE, find_empty, places, read_lines, read_table, starts_with_header
from pronounlab.tasks.audit.reader import OPTIONAL, PLACEHOLDER, REQUIRED
from pronounlab.tasks.pairs.placeholders import ROLE_COLUMNS

#: An argument of this form is taken for a file even if there is none, so that a misspelt name is not rewritten.
FILE_NAME = re.compile(r".*\.(txt|csv|tsv|xlsx|jsonl?|parquet)", re.IGNORECASE)


class Sentences(NamedTuple):
    """The sentences that `rewrite` was given."""

    table: pd.DataFrame  # as the user wrote it, to be printed beside the results
    texts: list[str]
    places: list[str]  # what a message calls each of them


def read_sentences(path: Path, gold: str | None = None) -> pd.DataFrame:
    """Read the table that `score` was given. The column that `gold` names is copied to a last column `gold`."""
    table = _read_columns(path)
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


def _read_columns(path: Path) -> pd.DataFrame:
    """Read a table by the usual headers, beside which `template` or `form` is a note, or else by a public set's."""
    usual = {"case": ("pronoun_type",), "pronouns": (), "rival": (), "options": (), "gold": (), **ROLE_COLUMNS}
    with suppress(InputError):
        return read_table(path, {"sentence": SENTENCE}, usual, prompts=["sentence"])
    return read_table(path, REQUIRED, {**usual, **OPTIONAL}, prompts=["sentence"])


def lists_options(table: pd.DataFrame) -> bool:
    """Say whether the column `options` is to be scored. Beside a pronoun's placeholder or case, it is only a note."""
    if "options" not in table or "case" in table:
        return False
    return not any(PLACEHOLDER.search(sentence) for sentence in table.sentence)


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
