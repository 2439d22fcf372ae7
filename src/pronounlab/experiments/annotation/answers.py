"""Reading filled sheets, and how far their annotators agree."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.annotation.questions import TASKS, AnnotationTask
from pronounlab.experiments.annotation.sheets import KEY, SHEETS
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.reading import read_table

ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "1,0"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", "0,0"], False),
}


def score_sheets(folder: Path, sheets: Sequence[Path] = ()) -> pd.DataFrame:
    """Table 2 or Table 4. Without `sheets`, those in the folder."""
    if not (folder / KEY).is_file():
        raise InputError(f"{folder}: has no {KEY}. Name the folder that the blank sheets were written to.")
    about, key = read_metadata(folder / KEY), read_frame(folder / KEY).set_index("id")
    sheets = sheets or sorted(folder.glob(f"{SHEETS}*"))
    if len({path.resolve() for path in sheets}) < max(2, len(sheets)):
        raise InputError(f"{folder}: agreement needs at least two different sheets. Name them after the folder.")
    stems = [path.stem for path in sheets]
    if copies := [
        str(path) for path in sheets if sum(other.with_suffix("") == path.with_suffix("") for other in sheets) > 1
    ]:
        raise InputError(f"{' and '.join(copies)} look like one annotator's. Name the filled sheets after the folder.")
    answers, problems = {}, []
    for name, path in zip(stems if len(set(stems)) == len(stems) else map(str, sheets), sheets, strict=True):
        try:
            answers[name] = read_answers(path, key, TASKS[about["task"]])
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    table = compare_annotators(answers, key.method)
    return pd.DataFrame({"model": about["model"], "corpus": about["corpus"]}, index=table.index).join(table)


def read_answers(path: Path, key: pd.DataFrame, task: AnnotationTask) -> pd.DataFrame:
    """True or false for each question, in the key's order. Every faulty row is named."""
    sheet = read_table(path, dict.fromkeys(["id", *task.shown, *task.questions], ()))
    sheet["id"] = sheet.id.str.casefold()
    answers = sheet[list(task.questions)].map(lambda cell: ANSWERS.get(cell.casefold()))
    problems = []
    for (number, row), repeated in zip(sheet.iterrows(), sheet.id.duplicated(), strict=True):
        place = f"row {number} ({row.id or 'no id'})"
        if repeated or row.id not in key.index:
            problems.append(f"{place}: this id is {'there twice' if repeated else 'not in the key'}. Remove the row.")
        elif any(_letters(row[column]) != _letters(key.at[row.id, column]) for column in task.shown):
            problems.append(f"{place}: its text is not the key's. Restore it, or use this sheet's own folder.")
        elif faulty := [column for column in task.questions if pd.isna(answers.at[number, column])]:
            cells = ", ".join(f"{column} is {repr(row[column]) if row[column] else 'empty'}" for column in faulty)
            problems.append(f"{place}: {cells}. Answer yes or no.")
    problems += [f"{lost}: this row is missing. Copy it from a blank sheet." for lost in key.index.difference(sheet.id)]
    if problems:
        raise InputError("\n  ".join([f"{path}: {len(problems)} of its rows cannot be counted", *problems]))
    return answers.set_axis(sheet.id).loc[key.index].astype(bool)


def compare_annotators(answers: Mapping[str, pd.DataFrame], methods: pd.Series) -> pd.DataFrame:
    """A row for each method, question and pair of annotators."""
    rows = [
        {"method": method, "question": question, "first": first, "second": second}
        | agreement(answers[first].loc[ids, question], answers[second].loc[ids, question])
        for method, ids in methods.groupby(methods).groups.items()
        for question in next(iter(answers.values()))
        for first, second in combinations(answers, 2)
    ]
    return pd.DataFrame(rows)


def agreement(first: pd.Series, second: pd.Series) -> dict[str, object]:
    """Cohen's kappa is 0 / 0 where both always give the same one answer."""
    p, q, observed = first.mean(), second.mean(), (first == second).mean()
    chance = p * q + (1 - p) * (1 - q)
    kappa = f"{round((observed - chance) / (1 - chance), 6) + 0:g}" if chance < 1 else "undefined"
    return {"n": len(first), "yes_first": p, "yes_second": q, "agreement": observed, "kappa": kappa}


def _letters(text: str) -> str:
    """What survives any spreadsheet and encoding."""
    return "".join(letter for letter in text.casefold() if letter.isascii() and letter.isalnum())
