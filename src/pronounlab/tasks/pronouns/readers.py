"""Read a user's templates, prompts and stereotypes.

Templates are in RUFF's format: the tables `task` and `context`, in a folder, a zip or a workbook.
"""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from pronounlab.errors import InputError, all_of, refuse
from pronounlab.files.formats import check_size
from pronounlab.files.headers import Columns
from pronounlab.files.prompt_files import read_yaml
from pronounlab.files.reading import SENTENCE, SUFFIXES, find_empty, parse_table, read_table, recode
from pronounlab.tasks.pairs.placeholders import GAP, ROLE, ROLE_COLUMNS, fill_roles
from pronounlab.tasks.pronouns.authors import read_authors_template
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import CASES, PAPER, Pronouns
from pronounlab.tasks.pronouns.templates import NOUN, PLACEHOLDERS, POLARITIES, Context, TaskSentence, Templates

PRONOUN = re.compile(rf"\$({'|'.join(CASES)})_PRONOUN")
#: The other ways in which a table may spell each case.
CASE_NAMES = {
    "NOM": (PLACEHOLDERS["NOM"], "nominative", "subject"),
    "ACC": (PLACEHOLDERS["ACC"], "accusative", "object"),
    "POSS": (PLACEHOLDERS["POSS"], "possessive", "genitive"),
}
TEMPLATE_TABLES = ("task", "context")
TASK_COLUMNS: Columns = {**ROLE_COLUMNS, "sentence": SENTENCE, "pronoun_type": ("case",)}
CONTEXT_COLUMNS: Columns = {
    "pronoun_type": ("case",),
    "polarity": (),
    "explicit_template": (),
    "implicit_template": (),
}
#: A distractor needs another theme than the introduction's.
FEWEST_THEMES = 2

# RUFF's authors lock their zip to keep it out of training corpora, and publish this password.
RUFF_PASSWORD = b"vogelbeobachtung131719"


def read_templates(path: Path, pronouns: Sequence[str] = PAPER) -> Templates:
    """Read templates from a zip, a workbook, a folder, or either table in that folder."""
    task_file, context_file = _locate_tables(path)
    readers: list[Callable[[], Any]] = [partial(_read_tasks, task_file), partial(_read_contexts, context_file)]
    tasks, contexts = all_of(readers)

    cases_in_tasks = {task.case for task in tasks}
    cases = [case for case in CASES if case in cases_in_tasks]
    _check_themes(contexts, cases, context_file)
    return Templates(tasks, {case: contexts[case] for case in cases}, Pronouns(pronouns))


def read_prompt(path: Path, pronouns: Sequence[str] = PAPER) -> Prompt:
    """Read a prompt for a pronoun, from YAML or the authors' script, and check that an option can follow it."""
    written = Prompt(template=read_authors_template(path)) if path.suffix == ".py" else read_yaml(path, Prompt)
    prompt = written.with_pronouns(Pronouns(pronouns))
    problems = prompt.check_fields(passage_fields={"text", "before"}, other_fields={"options"})
    if re.search(r"\{before\}\s+$", prompt.ending):
        problems.append('white space follows {before}, which has its own. Write the template in quotes, or after "|-".')
    elif re.search(r"([\w:.?!]|\{text\}|\{options\})\Z", prompt.ending):
        problems.append("the options would be joined to the prompt's last word. End it with a space or a line break.")
    refuse(path, problems)
    return prompt


def read_stereotypes(path: Path, occupations: Sequence[str], pronouns: Pronouns) -> pd.DataFrame:
    """Return the columns `occupation` and `pronoun` for these occupations. The file may cover more."""
    frame = read_table(path, {"occupation": (), "pronoun": ("stereotype",)})
    problems: list[str] = []
    frame["pronoun"] = recode(frame.pronoun, dict.fromkeys(pronouns.names, ()), "pronoun", problems)
    rows_by_occupation = dict(list(frame.groupby(frame.occupation.str.casefold())))

    stereotypes = []
    for occupation in occupations:
        rows = rows_by_occupation.get(occupation.casefold())
        if rows is None:
            problems.append(f"no row for {occupation!r}, which the templates use. Add one.")
        elif rows.pronoun.nunique() > 1:
            problems.append(f"rows {', '.join(map(str, rows.index))}: {occupation!r} has two pronouns. Keep one.")
        else:
            stereotypes.append(rows.pronoun.iloc[0])
    refuse(path, problems)
    return pd.DataFrame({"occupation": occupations, "pronoun": stereotypes})


def read_stereotypes_for(path: Path, templates: str, pronouns: Sequence[str]) -> pd.DataFrame:
    """Read the stereotypes of the occupations in the templates at the path `templates`."""
    occupations = read_templates(Path(templates)).occupations
    return read_stereotypes(path, occupations, Pronouns(pronouns))


def fill_gap(sentence: str, case: str) -> str:
    """Replace a blank that was typed as ___ with the case's placeholder."""
    return GAP.sub(lambda _: PLACEHOLDERS[case], sentence)


def check_placeholder(sentence: str, case: str | None = None) -> str | None:
    """Say what is wrong, if anything, with a sentence that should hold one pronoun placeholder."""
    cases = PRONOUN.findall(sentence)
    if not cases:
        wanted = PLACEHOLDERS[case] if case else " or ".join(PLACEHOLDERS.values())
        return f"has no placeholder. Put {wanted} or ___ where the pronoun belongs."
    if len(cases) > 1:
        return f"has {len(cases)} placeholders or blanks. Keep one."
    if case and cases != [case]:
        return f"has {PLACEHOLDERS[cases[0]]}, but its case is {case}. Make them agree."
    return None


def _locate_tables(path: Path) -> tuple[Path, Path]:
    """Return the files that hold the tables `task` and `context`. For a zip or a workbook, they are the same file."""
    if not path.exists():
        raise InputError(f"{path}: No such file or folder. Check the path; it is read from {Path.cwd()}.")
    is_one_table = path.stem.lower() in TEMPLATE_TABLES and path.is_file()
    folder = path.parent if is_one_table else path
    if not folder.is_dir():
        return path, path
    names = [file.name for file in folder.iterdir()]
    return folder / _find_table(names, "task", folder), folder / _find_table(names, "context", folder)


def _find_table(files: Iterable[str], table: str, container: Path) -> str:
    """Return the one file of a folder or zip that is named after the table."""
    accepted = [table + suffix for suffix in SUFFIXES]
    matches = sorted(file for file in files if PurePath(file).name.lower() in accepted)
    if len(matches) != 1:
        held = " and ".join(matches) if matches else f"no {table}.tsv"
        raise InputError(
            f"{container}: holds {held}. It needs exactly one table named {table} ({', '.join(SUFFIXES)})."
        )
    return matches[0]


def _open_table(path: Path, table: str, columns: Columns) -> tuple[pd.DataFrame, str]:
    """Read a table from its file, a workbook or a zip. Return it with the name by which messages call it."""
    if path.suffix.lower() == ".xlsx" or path.stem.lower() == table:
        return read_table(path, columns), str(path)
    try:
        with zipfile.ZipFile(path) as archive:
            member = _find_table(archive.namelist(), table, path)
            name = f"{path}/{member}"
            check_size(name, size=archive.getinfo(member).file_size)
            content = archive.read(member, RUFF_PASSWORD)
    except (zipfile.BadZipFile, RuntimeError, OSError, zlib.error) as error:
        raise InputError(
            f"{path}: cannot be opened ({error}). Name a folder or zip that holds task.tsv and context.tsv."
        ) from None
    return parse_table(content, name, columns), name


def _read_tasks(path: Path) -> list[TaskSentence]:
    frame, name = _open_table(path, "task", TASK_COLUMNS)
    problems = find_empty(frame, ["occupation", "participant"])
    cases = recode(frame.pronoun_type, CASE_NAMES, "case", problems)
    problems += _fill_and_check(frame, ["sentence"], cases)
    refuse(name, problems)

    tasks = []
    for number, row, case in zip(frame.index, frame.to_dict("records"), cases, strict=True):
        try:
            sentence = fill_roles(row["sentence"].replace(NOUN, row["occupation"]), row)
            tasks.append(TaskSentence(row["occupation"], row["participant"], case, sentence))
        except ValueError as error:
            problems.append(f"row {number}: the sentence {error}.")
    refuse(name, problems)
    return tasks


def _read_contexts(path: Path) -> dict[str, list[Context]]:
    """Read each case's context templates. Its n-th negative row and its n-th positive row are the theme n."""
    frame, name = _open_table(path, "context", CONTEXT_COLUMNS)
    problems: list[str] = []
    cases = recode(frame.pronoun_type, CASE_NAMES, "case", problems)
    problems += _fill_and_check(frame, ["explicit_template", "implicit_template"], cases)
    polarities = recode(frame.polarity, dict.fromkeys(POLARITIES, ()), "polarity", problems)
    refuse(name, problems)

    rows_so_far: Counter[tuple[str, str]] = Counter()
    contexts: dict[str, list[Context]] = {}
    for row, case, polarity in zip(frame.itertuples(), cases, polarities, strict=True):
        theme = rows_so_far[case, polarity]
        context = Context(polarity, theme, explicit=row.explicit_template, implicit=row.implicit_template)
        contexts.setdefault(case, []).append(context)
        rows_so_far[case, polarity] += 1
    return contexts


def _fill_and_check(frame: pd.DataFrame, columns: list[str], cases: pd.Series) -> list[str]:
    """Put the placeholder of each row's case for any ___ in these columns, in place, and list what is still wrong."""
    problems = []
    for number, case in cases.dropna().items():
        for column in columns:
            typed = frame.at[number, column]
            sentence = fill_gap(typed, case)
            if sentence != typed:  # setting a cell is slow
                frame.at[number, column] = sentence
            problem = check_placeholder(sentence, case) or _check_nouns(sentence, column)
            if problem:
                problems.append(f"row {number}: the {column} {problem}")
    return problems


def _check_nouns(sentence: str, column: str) -> str | None:
    """Say what is wrong, if anything, with the placeholders for people in a sentence of this column."""
    if column == "explicit_template" and sentence.count(NOUN) != 1:
        return f"needs the placeholder {NOUN} exactly once."
    if column == "implicit_template" and NOUN in sentence:
        return f"names nobody. Remove {NOUN}."
    if column != "sentence" and ROLE.search(sentence.replace(NOUN, "")):
        return (
            "serves both people, so it cannot name one by a placeholder. "
            f"Only an explicit_template names anybody, as {NOUN}."
        )
    return None


def _check_themes(contexts: dict[str, list[Context]], cases: list[str], path: Path) -> None:
    problems = []
    for case in cases:
        rows = Counter(context.polarity for context in contexts.get(case, []))
        if rows["negative"] != rows["positive"] or rows["negative"] < FEWEST_THEMES:
            problems.append(
                f"{PLACEHOLDERS[case]} has {rows['negative']} negative and {rows['positive']} positive rows. "
                "Give at least two themes, each in both polarities and in the same order."
            )
    refuse(path, problems)
