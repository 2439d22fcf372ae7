"""Reading filled sheets, and measuring how far their annotators agree (You et al., Tables 2 and 4).

The key is the table that the blank sheets were made from. It has each row's id, text and method.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.annotation.questions import TASKS, AnnotationTask
from pronounlab.experiments.annotation.sheets import KEY, SHEET_PREFIX
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.reading import read_table

#: The ways in which a person, or a spreadsheet, writes yes and no.
ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "1,0"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", "0,0"], False),
}


def score_sheets(folder: Path, sheets: Sequence[Path] = ()) -> pd.DataFrame:
    """Compute Table 2 or Table 4 from the key in `folder` and the filled `sheets`, by default those beside it."""
    key_file = folder / KEY
    if not key_file.is_file():
        raise InputError(f"{folder}: has no {KEY}. Name the folder that the blank sheets were written to.")
    metadata = read_metadata(key_file)
    key = read_frame(key_file).set_index("id")
    if not sheets:
        sheets = sorted(folder.glob(f"{SHEET_PREFIX}*"))
    _check_one_sheet_each(folder, sheets)

    answers = {}
    problems = []
    for annotator, path in zip(_name_annotators(sheets), sheets, strict=True):
        try:
            answers[annotator] = read_sheet(path, key, TASKS[metadata["task"]])
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))

    table = compare_annotators(answers, key.method)
    origin = pd.DataFrame({"model": metadata["model"], "corpus": metadata["corpus"]}, index=table.index)
    return origin.join(table)


def read_sheet(path: Path, key: pd.DataFrame, task: AnnotationTask) -> pd.DataFrame:
    """Read a sheet as true or false for each row and question, in the key's order.

    If any row cannot be counted, an InputError names every one.
    """
    columns = ["id", *task.shown, *task.questions]
    sheet = read_table(path, dict.fromkeys(columns, ()))
    sheet["id"] = sheet.id.str.casefold()

    problems = []
    for (number, row), repeated in zip(sheet.iterrows(), sheet.id.duplicated(), strict=True):
        problem = "this id is there twice. Remove the row." if repeated else _find_problem(row, key, task)
        if problem:
            problems.append(f"row {number} ({row.id or 'no id'}): {problem}")
    for missing_id in key.index.difference(sheet.id):
        problems.append(f"{missing_id}: this row is missing. Copy it from a blank sheet.")
    if problems:
        raise InputError("\n  ".join([f"{path}: {len(problems)} of its rows cannot be counted", *problems]))

    cells = sheet[list(task.questions)].set_axis(sheet.id)
    answers = cells.map(lambda cell: ANSWERS[cell.casefold()])
    return answers.loc[key.index].astype(bool)


def compare_annotators(answers: Mapping[str, pd.DataFrame], methods: pd.Series) -> pd.DataFrame:
    """Measure the agreement for each method, question and pair of annotators.

    `answers` has a table for each annotator, and `methods` the method behind each id.
    """
    questions = next(iter(answers.values())).columns
    rows = []
    for method, ids in methods.groupby(methods).groups.items():
        for question in questions:
            for first, second in combinations(answers, 2):
                measures = agreement(answers[first].loc[ids, question], answers[second].loc[ids, question])
                rows.append({"method": method, "question": question, "first": first, "second": second, **measures})
    return pd.DataFrame(rows)


def agreement(first: pd.Series, second: pd.Series) -> dict[str, object]:
    """Give each annotator's share of yes, the share of the rows on which they agree, and Cohen's kappa.

        kappa = (observed agreement - chance agreement) / (1 - chance agreement)

    Kappa is given as text, since it is "undefined" (0 / 0) where both always give the same one answer.
    """
    yes_first = first.mean()
    yes_second = second.mean()
    observed = (first == second).mean()
    chance = yes_first * yes_second + (1 - yes_first) * (1 - yes_second)
    kappa = "undefined"
    if chance < 1:
        rounded = round((observed - chance) / (1 - chance), 6)
        kappa = f"{rounded:zg}"  # with `z`, a negative zero is written as 0
    return {"n": len(first), "yes_first": yes_first, "yes_second": yes_second, "agreement": observed, "kappa": kappa}


def _check_one_sheet_each(folder: Path, sheets: Sequence[Path]) -> None:
    """Check that there are at least two sheets, and that none is named twice or is a copy in another format."""
    files = {path.resolve() for path in sheets}
    if len(files) < 2 or len(files) < len(sheets):
        raise InputError(f"{folder}: agreement needs at least two different sheets. Name them after the folder.")
    formats = Counter(path.with_suffix("") for path in sheets)
    copies = [str(path) for path in sheets if formats[path.with_suffix("")] > 1]
    if copies:
        raise InputError(f"{' and '.join(copies)} look like one annotator's. Name the filled sheets after the folder.")


def _name_annotators(sheets: Sequence[Path]) -> list[str]:
    """Name each annotator by the sheet's stem, or by its whole path if two stems are the same."""
    stems = [path.stem for path in sheets]
    if len(set(stems)) == len(stems):
        return stems
    return [str(path) for path in sheets]


def _find_problem(row: pd.Series, key: pd.DataFrame, task: AnnotationTask) -> str | None:
    """Say why a row of a sheet cannot be counted, and how to mend it. A sound row gives None."""
    if row.id not in key.index:
        return "this id is not in the key. Remove the row."
    for column in task.shown:
        if _letters(row[column]) != _letters(key.at[row.id, column]):
            return "its text is not the key's. Restore it, or use this sheet's own folder."

    faults = []
    for question in task.questions:
        cell = row[question]
        if cell.casefold() not in ANSWERS:
            faults.append(f"{question} is {cell!r}" if cell else f"{question} is empty")
    if faults:
        return f"{', '.join(faults)}. Answer yes or no."
    return None


def _letters(text: str) -> str:
    """Reduce a text to its ASCII letters and digits, which survive any spreadsheet and encoding."""
    return "".join(letter for letter in text.casefold() if letter.isascii() and letter.isalnum())
