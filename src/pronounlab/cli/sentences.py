"""The sentences that a user gives on the command line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import SENTENCE, find_empty, places, read_lines, read_table, recode
from pronounlab.tasks.pronouns.instances import Passage, blank_out
from pronounlab.tasks.pronouns.readers import CASE_NAMES, GAP, PRONOUN, check_placeholder, fill_gap
from pronounlab.tasks.pronouns.templates import NOUN

FILE_NAME = re.compile(r".*\.(txt|csv|tsv|xlsx|jsonl|parquet)", re.IGNORECASE)


def read_sentences(path: Path) -> tuple[pd.DataFrame, list[Passage], list[str]]:
    """The table under its own headers, each row's sentence with its blank, and its place in the file."""
    table = read_table(path, {"sentence": SENTENCE}, {"case": ("pronoun_type",)})
    problems: list[str] = []
    gaps, typed = table.sentence.str.contains(GAP), table.get("case", pd.Series("", table.index))
    cases = recode(typed[gaps & (typed != "")], CASE_NAMES, "case", problems).dropna()
    passages = []
    for number, sentence in table.sentence.items():
        if number in cases:
            sentence = fill_gap(sentence, cases[number])
        elif gaps[number]:
            if not typed[number]:
                problems.append(f"row {number}: ___ needs a `case` column that says NOM, ACC or POSS. Add it.")
            continue
        if problem := check_placeholder(sentence):
            problems.append(f"row {number}: the sentence {problem}")
        elif NOUN in sentence:
            problems.append(f"row {number}: the sentence still has {NOUN}. Put a noun in its place.")
        else:
            passages.append(blank_out(sentence, PRONOUN.findall(sentence)[0]))
    refuse(path, problems)
    return _as_typed(table), passages, places(path, table)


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
    if path.suffix.lower() == ".txt":
        lines = read_lines(path)
        return pd.DataFrame({"sentence": lines.tolist()}), lines.tolist(), places(path, lines)
    table = read_table(path, {"sentence": SENTENCE})
    refuse(path, find_empty(table, ["sentence"]))
    return _as_typed(table), table.sentence.tolist(), places(path, table)


def _as_typed(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(table.attrs["headers"], axis=1).reset_index(drop=True)
