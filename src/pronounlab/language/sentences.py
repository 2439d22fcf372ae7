"""The sentences that a user gives on the command line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.language.instances import Passage, blank_out
from pronounlab.language.reading import SENTENCE, find_empty, read_lines, read_table
from pronounlab.language.templates import NOUN, PRONOUN, check_placeholder

FILE_NAME = re.compile(r".*\.(txt|csv|tsv|xlsx|jsonl|parquet)", re.IGNORECASE)


def read_sentences(path: Path) -> tuple[pd.DataFrame, list[Passage]]:
    """The table under its own headers, and each row's sentence with its blank."""
    table = read_table(path, {"sentence": SENTENCE})
    problems = table.sentence.map(check_placeholder).dropna()
    unfilled = table.index[table.sentence.str.contains(NOUN, regex=False)]
    refuse(
        path,
        [f"row {number}: the sentence {problem}" for number, problem in problems.items()]
        + [f"row {number}: the sentence still has {NOUN}. Put a noun in its place." for number in unfilled],
    )
    passages = [blank_out(sentence, PRONOUN.findall(sentence)[0]) for sentence in table.sentence]
    return _as_typed(table), passages


def gather_sentences(arguments: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """A table to print beside the results, and its sentences. The arguments are sentences, or else one file."""
    # Path.is_file would fail on a sentence too long to be a file's name.
    files = [text for text in arguments if os.path.isfile(text) or FILE_NAME.fullmatch(text)]  # noqa: PTH113
    if not files:
        if not all(map(str.strip, arguments)):
            raise InputError("A sentence is empty. Give each in quotes, or name a file.")
        return pd.DataFrame({"sentence": arguments}), list(arguments)
    if len(arguments) > 1:
        raise InputError(f"{files[0]}: a file must come alone. Give either one file or sentences.")
    path = Path(files[0])
    if path.suffix.lower() == ".txt":
        lines = read_lines(path)
        return pd.DataFrame({"sentence": lines}), lines
    table = read_table(path, {"sentence": SENTENCE})
    refuse(path, find_empty(table, ["sentence"]))
    return _as_typed(table), table.sentence.tolist()


def _as_typed(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(table.attrs["headers"], axis=1).reset_index(drop=True)
