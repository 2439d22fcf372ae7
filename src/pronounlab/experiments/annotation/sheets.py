"""Writing a folder of blank sheets, with their guidelines and their key."""

import codecs
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from pronounlab.errors import InputError
from pronounlab.experiments.annotation.questions import TASKS, AnnotationTask
from pronounlab.files.artifacts import Metadata, replacing, write_frame, write_text
from pronounlab.files.tables import to_csv

KEY = "key.parquet"
SHEETS = "annotator-"


def write_sheets(key: pd.DataFrame, about: Metadata, folder: Path, annotators: int, suffix: str) -> None:
    """`about` names the `task`, and where the rows are from."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not an empty folder, and sheets are never overwritten. Name a new one.")
    task = TASKS[about["task"]]
    sheet = key[["id", *task.shown]].replace(ILLEGAL_CHARACTERS_RE, "\ufffd", regex=True)
    sheet = sheet.assign(**dict.fromkeys([*task.questions, "notes"], ""))
    write_frame(key, folder / KEY, about)
    write_text("\n\n".join(textwrap.fill(text, 100) for text in task.guidelines) + "\n", folder / "guidelines.txt")
    for number in range(1, annotators + 1):
        with replacing(folder / f"{SHEETS}{number}.{suffix}") as scratch:
            if suffix == "csv":  # Excel needs the mark to take it for UTF-8
                scratch.write_bytes(codecs.BOM_UTF8 + to_csv(sheet).encode())
            else:
                _workbook(sheet, task).save(scratch)


def _workbook(sheet: pd.DataFrame, task: AnnotationTask) -> Workbook:
    book = Workbook()
    rows, guidelines = book.active, book.create_sheet("guidelines")
    rows.title, rows.freeze_panes = "rows", "B2"
    _fill(rows, [list(sheet.columns), *sheet.to_numpy().tolist()])
    _fill(guidelines, [["Guidelines"], *([text] for text in task.guidelines)])
    guidelines.column_dimensions["A"].width = 110
    choices = DataValidation(type="list", formula1='"yes,no"', allow_blank=True)
    rows.add_data_validation(choices)
    for index, column in enumerate(sheet, 1):
        letter = get_column_letter(index)
        rows.column_dimensions[letter].width = 55 if column in ("sentence", "rewrite") else max(12, len(column) + 4)
        if column in task.questions:
            choices.add(f"{letter}2:{letter}{len(sheet) + 1}")
    return book


def _fill(worksheet: Any, rows: list[list[str]]) -> None:
    for number, texts in enumerate(rows, 1):
        for column, text in enumerate(texts, 1):
            cell = worksheet.cell(number, column, text or None)
            cell.alignment, cell.font = Alignment(wrap_text=True, vertical="top"), Font("Calibri", 11, bold=number == 1)
            if text:  # text stays text, even if it starts with "=" and even after editing
                cell.data_type, cell.quotePrefix = "s", True
