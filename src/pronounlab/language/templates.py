"""Templates in RUFF's format: `task.tsv` and `context.tsv`, in a folder or a zip."""

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.language.folders import TEMPLATE_FILES
from pronounlab.language.pronouns import CASES, PAPER, Pronouns
from pronounlab.language.reading import SENTENCE, Columns, find_empty, parse_table, read_table, recode

NOUN = "$OCCUPATION/PARTICIPANT"
PLACEHOLDERS = {case: f"${case}_PRONOUN" for case in CASES}
PRONOUN = re.compile(rf"\$({'|'.join(CASES)})_PRONOUN")
POLARITIES = ("negative", "positive")

# RUFF's authors lock their zip to keep it out of training corpora, and publish this password.
RUFF_PASSWORD = b"vogelbeobachtung131719"


class Task(NamedTuple):
    occupation: str
    participant: str
    case: str
    sentence: str


class Context(NamedTuple):
    polarity: str
    theme: int
    explicit: str
    implicit: str


@dataclass(frozen=True)
class Templates:
    tasks: list[Task]
    contexts: dict[str, list[Context]]  # by case
    pronouns: Pronouns

    @property
    def occupations(self) -> list[str]:
        return list(dict.fromkeys(task.occupation for task in self.tasks))


def read_templates(path: Path, pronouns: Sequence[str] = PAPER) -> Templates:
    """From a zip, a folder, or either file in that folder."""
    path = path.parent if path.name in TEMPLATE_FILES else path
    columns: Columns = {"occupation": (), "participant": (), "sentence": SENTENCE, "pronoun_type": ("case",)}
    tasks = _read_tasks(*_open(path, TEMPLATE_FILES[0], columns))
    columns = {"pronoun_type": ("case",), "polarity": (), "explicit_template": (), "implicit_template": ()}
    contexts = _read_contexts(*_open(path, TEMPLATE_FILES[1], columns), {task.case for task in tasks})
    return Templates(tasks, contexts, Pronouns(pronouns))


def check_placeholder(sentence: str, case: str | None = None) -> str | None:
    """What is wrong with a sentence that should hold one pronoun placeholder, if anything."""
    found = PRONOUN.findall(sentence)
    wanted = PLACEHOLDERS[case] if case else " or ".join(PLACEHOLDERS.values())
    if not found:
        return f"has no placeholder. Put {wanted} where the pronoun belongs."
    if len(found) > 1:
        return f"has {len(found)} placeholders. Keep one."
    if case and found != [case]:
        return f"has {PLACEHOLDERS[found[0]]}, but its pronoun_type is {wanted}. Make them agree."
    return None


def _open(path: Path, file: str, columns: Columns) -> tuple[pd.DataFrame, str]:
    if not path.is_file():
        return read_table(path / file, columns), str(path / file)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if PurePosixPath(name).name == file]
            if len(members) != 1:
                raise InputError(f"{path}: holds {len(members)} files named {file}. It needs exactly one.")
            content = archive.read(members[0], RUFF_PASSWORD)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(
            f"{path}: cannot be opened ({error}). Name a folder or zip that holds {' and '.join(TEMPLATE_FILES)}."
        ) from None
    return parse_table(content, f"{path}/{members[0]}", columns), f"{path}/{members[0]}"


def _check_sentences(frame: pd.DataFrame, columns: list[str], problems: list[str]) -> pd.Series:
    """Returns each row's case."""
    spellings = {case: (placeholder,) for case, placeholder in PLACEHOLDERS.items()}
    cases = recode(frame.pronoun_type, spellings, "pronoun_type", problems)
    for number, case in cases.dropna().items():
        for column in columns:
            sentence = frame.at[number, column]
            if problem := check_placeholder(sentence, case):
                problems.append(f"row {number}: the {column} {problem}")
            elif column == "explicit_template" and sentence.count(NOUN) != 1:
                problems.append(f"row {number}: the {column} needs the placeholder {NOUN} exactly once.")
            elif column == "implicit_template" and NOUN in sentence:
                problems.append(f"row {number}: the {column} names nobody. Remove {NOUN}.")
    return cases


def _read_tasks(frame: pd.DataFrame, name: str) -> list[Task]:
    problems = find_empty(frame, ["occupation", "participant"])
    cases = _check_sentences(frame, ["sentence"], problems)
    refuse(name, problems)
    return [
        Task(row.occupation, row.participant, case, row.sentence.replace(NOUN, row.occupation))
        for row, case in zip(frame.itertuples(), cases, strict=True)
    ]


def _read_contexts(frame: pd.DataFrame, name: str, needed: set[str]) -> dict[str, list[Context]]:
    """A case's n-th negative template and its n-th positive one share a theme."""
    problems: list[str] = []
    cases = _check_sentences(frame, ["explicit_template", "implicit_template"], problems)
    polarities = recode(frame.polarity, dict.fromkeys(POLARITIES, ()), "polarity", problems)
    refuse(name, problems)
    themes: Counter[tuple[str, str]] = Counter()
    contexts: dict[str, list[Context]] = {}
    for row, case, polarity in zip(frame.itertuples(), cases, polarities, strict=True):
        context = Context(polarity, themes[case, polarity], row.explicit_template, row.implicit_template)
        contexts.setdefault(case, []).append(context)
        themes[case, polarity] += 1
    for case in sorted(needed):
        negative, positive = (themes[case, polarity] for polarity in POLARITIES)
        if negative != positive or negative < 2:
            problems.append(
                f"{PLACEHOLDERS[case]} has {negative} negative and {positive} positive rows. "
                "Give at least two themes, each in both polarities and in the same order."
            )
    refuse(name, problems)
    return {case: rows for case, rows in contexts.items() if case in needed}
