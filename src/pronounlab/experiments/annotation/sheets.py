"""Writing a folder of blank sheets for annotators, with their guidelines and their key."""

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
SHEET_PREFIX = "annotator-"
REPLACEMENT_CHARACTER = "\ufffd"

# Widths, in characters.
TEXT_FILE_WIDTH = 100
GUIDELINES_WIDTH = 110
SENTENCE_WIDTH = 55
MIN_COLUMN_WIDTH = 12
HEADING_MARGIN = 4


def write_sheets(key: pd.DataFrame, metadata: Metadata, folder: Path, annotators: int, suffix: str) -> None:
    """Write the key, the guidelines and a blank sheet for each annotator, as `csv` or `xlsx`.

    `metadata` names the `task`, and says where the rows are from. It is stored with the key.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not an empty folder, and sheets are never overwritten. Name a new one.")
    task = TASKS[metadata["task"]]
    sheet = _blank_sheet(key, task)

    write_frame(key, folder / KEY, metadata)
    paragraphs = [textwrap.fill(text, TEXT_FILE_WIDTH) for text in task.guidelines]
    write_text("\n\n".join(paragraphs) + "\n", folder / "guidelines.txt")
    for number in range(1, annotators + 1):
        with replacing(folder / f"{SHEET_PREFIX}{number}.{suffix}") as scratch:
            if suffix == "csv":
                # Excel needs the byte order mark to take the file for UTF-8.
                scratch.write_bytes(codecs.BOM_UTF8 + to_csv(sheet).encode())
            else:
                _workbook(sheet, task).save(scratch)


def _blank_sheet(key: pd.DataFrame, task: AnnotationTask) -> pd.DataFrame:
    """Take from the key only what annotators may see, and add an empty column for each question and for notes."""
    shown = key[["id", *task.shown]]
    # A model may write control characters, which a workbook cannot hold.
    shown = shown.replace(ILLEGAL_CHARACTERS_RE, REPLACEMENT_CHARACTER, regex=True)
    empty_columns = dict.fromkeys([*task.questions, "notes"], "")
    return shown.assign(**empty_columns)


def _workbook(sheet: pd.DataFrame, task: AnnotationTask) -> Workbook:
    """Make a workbook with a page of rows, whose answers are chosen from a list, and a page of guidelines."""
    book = Workbook()
    rows_page = book.active
    rows_page.title = "rows"
    rows_page.freeze_panes = "B2"  # so that the headings and the ids stay in view
    _fill(rows_page, list(sheet.columns), sheet.to_numpy().tolist())

    yes_or_no = DataValidation(type="list", formula1='"yes,no"', allow_blank=True)
    rows_page.add_data_validation(yes_or_no)
    last_row = len(sheet) + 1
    for number, column in enumerate(sheet.columns, start=1):
        letter = get_column_letter(number)
        rows_page.column_dimensions[letter].width = _column_width(column)
        if column in task.questions:
            yes_or_no.add(f"{letter}2:{letter}{last_row}")

    guidelines_page = book.create_sheet("guidelines")
    _fill(guidelines_page, ["Guidelines"], [[text] for text in task.guidelines])
    guidelines_page.column_dimensions["A"].width = GUIDELINES_WIDTH
    return book


def _column_width(column: str) -> int:
    if column in ("sentence", "rewrite"):
        return SENTENCE_WIDTH
    return max(MIN_COLUMN_WIDTH, len(column) + HEADING_MARGIN)


def _fill(page: Any, headings: list[str], rows: list[list[str]]) -> None:
    """Write bold headings, and the rows under them, into a page of a workbook."""
    for row_number, texts in enumerate([headings, *rows], start=1):
        for column_number, text in enumerate(texts, start=1):
            cell = page.cell(row_number, column_number)
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            cell.font = Font("Calibri", 11, bold=row_number == 1)
            if text:
                cell.value = text
                # Text stays text, even if it starts with "=" and even after editing.
                cell.data_type = "s"
                cell.quotePrefix = True
