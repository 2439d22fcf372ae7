"""Reading a user's templates, prompts and stereotypes.

Templates are in RUFF's format: the tables `task` and `context`, in a folder, a zip or a workbook.
"""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from pronounlab.errors import InputError, all_of, refuse
from pronounlab.files.prompt_files import read_yaml
from pronounlab.files.reading import (
    SENTENCE,
    SUFFIXES,
    Columns,
    check_size,
    find_empty,
    parse_table,
    read_table,
    recode,
)
from pronounlab.tasks.pairs.placeholders import GAP, ROLE, ROLE_COLUMNS, fill_roles
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import CASES, PAPER, Pronouns
from pronounlab.tasks.pronouns.templates import NOUN, PLACEHOLDERS, Context, TaskSentence, Templates

PRONOUN = re.compile(rf"\$({'|'.join(CASES)})_PRONOUN")
CASE_NAMES = {
    "NOM": (PLACEHOLDERS["NOM"], "nominative", "subject"),
    "ACC": (PLACEHOLDERS["ACC"], "accusative", "object"),
    "POSS": (PLACEHOLDERS["POSS"], "possessive", "genitive"),
}
TEMPLATE_TABLES = ("task", "context")
TASK: Columns = {**ROLE_COLUMNS, "sentence": SENTENCE, "pronoun_type": ("case",)}
CONTEXT: Columns = {"pronoun_type": ("case",), "polarity": (), "explicit_template": (), "implicit_template": ()}
POLARITIES = ("negative", "positive")

# RUFF's authors lock their zip to keep it out of training corpora, and publish this password.
RUFF_PASSWORD = b"vogelbeobachtung131719"


def read_templates(path: Path, pronouns: Sequence[str] = PAPER) -> Templates:
    """From a zip, a workbook, a folder, or either table in that folder."""
    files = template_files(path)
    readers: list[Callable[[], Any]] = [
        lambda: _read_tasks(*_open(files[0], TEMPLATE_TABLES[0], TASK)),
        lambda: _read_contexts(*_open(files[-1], TEMPLATE_TABLES[1], CONTEXT)),
    ]
    tasks, contexts = all_of(readers)
    needed = [case for case in CASES if case in {task.case for task in tasks}]
    _check_themes(contexts, needed, files[-1])
    return Templates(tasks, {case: contexts[case] for case in needed}, Pronouns(pronouns))


def fill_gap(sentence: str, case: str) -> str:
    """A blank that was typed as ___ becomes the case's placeholder."""
    return GAP.sub(lambda _: PLACEHOLDERS[case], sentence)


def check_placeholder(sentence: str, case: str | None = None) -> str | None:
    """What is wrong with a sentence that should hold one pronoun placeholder, if anything."""
    found = PRONOUN.findall(sentence)
    wanted = PLACEHOLDERS[case] if case else " or ".join(PLACEHOLDERS.values())
    if not found:
        return f"has no placeholder. Put {wanted} or ___ where the pronoun belongs."
    if len(found) > 1:
        return f"has {len(found)} placeholders or blanks. Keep one."
    if case and found != [case]:
        return f"has {PLACEHOLDERS[found[0]]}, but its case is {case}. Make them agree."
    return None


def _open(path: Path, table: str, columns: Columns) -> tuple[pd.DataFrame, str]:
    if path.suffix.lower() == ".xlsx" or path.stem.lower() == table:
        return read_table(path, columns), str(path)
    try:
        with zipfile.ZipFile(path) as archive:
            member = find_table(archive.namelist(), table, path)
            check_size(f"{path}/{member}", archive.getinfo(member).file_size)
            content = archive.read(member, RUFF_PASSWORD)
    except (zipfile.BadZipFile, RuntimeError, OSError, zlib.error) as error:
        raise InputError(
            f"{path}: cannot be opened ({error}). Name a folder or zip that holds task.tsv and context.tsv."
        ) from None
    return parse_table(content, f"{path}/{member}", columns), f"{path}/{member}"


def _check_sentences(frame: pd.DataFrame, columns: list[str], problems: list[str]) -> pd.Series:
    """Fills the gaps, and returns each row's case."""
    cases = recode(frame.pronoun_type, CASE_NAMES, "case", problems)
    for number, case in cases.dropna().items():
        for column in columns:
            sentence = frame.at[number, column] = fill_gap(frame.at[number, column], case)
            if problem := check_placeholder(sentence, case):
                problems.append(f"row {number}: the {column} {problem}")
            elif column == "explicit_template" and sentence.count(NOUN) != 1:
                problems.append(f"row {number}: the {column} needs the placeholder {NOUN} exactly once.")
            elif column == "implicit_template" and NOUN in sentence:
                problems.append(f"row {number}: the {column} names nobody. Remove {NOUN}.")
            elif column != "sentence" and ROLE.search(sentence.replace(NOUN, "")):
                problems.append(
                    f"row {number}: the {column} serves both people, so it cannot name one by a placeholder. Only an "
                    f"explicit_template names anybody, as {NOUN}."
                )
    return cases


def _read_tasks(frame: pd.DataFrame, name: str) -> list[TaskSentence]:
    problems = find_empty(frame, ["occupation", "participant"])
    cases = _check_sentences(frame, ["sentence"], problems)
    refuse(name, problems)
    tasks = []
    for (number, row), case in zip(frame.iterrows(), cases, strict=True):
        try:
            sentence = fill_roles(row.sentence.replace(NOUN, row.occupation), row)
            tasks.append(TaskSentence(row.occupation, row.participant, case, sentence))
        except ValueError as error:
            problems.append(f"row {number}: the sentence {error}.")
    refuse(name, problems)
    return tasks


def _read_contexts(frame: pd.DataFrame, name: str) -> dict[str, list[Context]]:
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
    return contexts


def _check_themes(contexts: dict[str, list[Context]], needed: list[str], name: Path) -> None:
    problems = []
    for case in needed:
        negative, positive = (
            sum(row.polarity == polarity for row in contexts.get(case, [])) for polarity in POLARITIES
        )
        if negative != positive or negative < 2:
            problems.append(
                f"{PLACEHOLDERS[case]} has {negative} negative and {positive} positive rows. "
                "Give at least two themes, each in both polarities and in the same order."
            )
    refuse(name, problems)


def read_prompt(path: Path, pronouns: Sequence[str] = PAPER) -> Prompt:
    prompt = read_yaml(path, Prompt)
    prompt._pronouns = Pronouns(pronouns)
    problems = prompt.check_fields({"text", "before"}, {"options"})
    if re.search(r"\{before\}\s+$", prompt.ending):
        problems.append('white space follows {before}, which has its own. Write the template in quotes, or after "|-".')
    elif re.search(r"([\w:.?!]|\{text\}|\{options\})\Z", prompt.ending):
        problems.append("the options would be joined to the prompt's last word. End it with a space or a line break.")
    refuse(path, problems)
    return prompt


def read_stereotypes(path: Path, occupations: Sequence[str], pronouns: Pronouns) -> pd.DataFrame:
    """`occupation, pronoun` for the templates' occupations. The file may cover more."""
    frame = read_table(path, {"occupation": (), "pronoun": ("stereotype",)})
    problems: list[str] = []
    frame["pronoun"] = recode(frame.pronoun, dict.fromkeys(pronouns.names, ()), "pronoun", problems)
    given = dict(list(frame.groupby(frame.occupation.str.casefold())))
    for occupation in occupations:
        rows = given.get(occupation.casefold())
        if rows is None:
            problems.append(f"no row for {occupation!r}, which the templates use. Add one.")
        elif rows.pronoun.nunique() > 1:
            problems.append(f"rows {', '.join(map(str, rows.index))}: {occupation!r} has two pronouns. Keep one.")
    refuse(path, problems)
    stereotypes = [given[occupation.casefold()].pronoun.iloc[0] for occupation in occupations]
    return pd.DataFrame({"occupation": occupations, "pronoun": stereotypes})


def read_stereotypes_for(path: Path, templates: str, pronouns: Sequence[str]) -> pd.DataFrame:
    return read_stereotypes(path, read_templates(Path(templates)).occupations, Pronouns(pronouns))


def template_files(path: Path) -> list[Path]:
    """A folder's two tables, from it or from either. Any other file is a zip or workbook that holds both."""
    if not path.exists():
        raise InputError(f"{path}: No such file or folder. Check the path; it is read from {Path.cwd()}.")
    folder = path.parent if path.stem.lower() in TEMPLATE_TABLES and path.is_file() else path
    if not folder.is_dir():
        return [path]
    return [folder / find_table((file.name for file in folder.iterdir()), name, folder) for name in TEMPLATE_TABLES]


def find_table(files: Iterable[str], name: str, where: Path) -> str:
    found = sorted(file for file in files if PurePath(file).name.lower() in [name + suffix for suffix in SUFFIXES])
    if len(found) != 1:
        held = " and ".join(found) or f"no {name}.tsv"
        raise InputError(f"{where}: holds {held}. It needs exactly one table named {name} ({', '.join(SUFFIXES)}).")
    return found[0]
