"""Split a user's file into rows of text cells. Its content tells its format, whatever its name ends in."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from pronounlab.errors import InputError, refuse
from pronounlab.files.headers import HEADER_WITHIN, Columns, FileRow, find_header, find_missing

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DELIMITERS = "\t,;|"
#: No text that is read has this character, so it serves as the delimiter of a single column.
NUL = "\0"
BYTE_ORDER_MARK = "\ufeff"
DOS_END_OF_FILE = "\x1a"

PARQUET_START = b"PAR1"
ZIP_START = b"PK\x03\x04"  # a workbook is a zip
JSON_START = re.compile(r"\s*(\[\s*)?\{")

# The limits are far above real use. They turn a wrong file into a message, not into an hour's wait.
MOST_BYTES = 200_000_000  # also when unpacked
MOST_ROWS = 1_000_000
MEGABYTE = 10**6


def check_size(name: object, *, size: int = 0, rows: int = 0) -> None:
    """Refuse a file whose size in bytes or whose number of rows is past the limit."""
    if size > MOST_BYTES:
        raise InputError(
            f"{name}: holds {size / MEGABYTE:,.0f} MB, and the limit is {MOST_BYTES // MEGABYTE}. Use a part of it."
        )
    if rows > MOST_ROWS + HEADER_WITHIN:
        raise InputError(f"{name}: has {rows:,} rows, and the limit is {MOST_ROWS:,}. Use a part of it.")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, size=path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path; it is read from {Path.cwd()}.") from None


def decode(content: bytes, name: str) -> str:
    """Return the text in the encoding that chardet finds, with one kind of line break. Refuse what is no text."""
    import chardet  # `selftest` runs without it

    unreadable = InputError(f"{name}: not a table that can be read. Save it as CSV (UTF-8) or xlsx.")
    encoding = chardet.detect(content, max_bytes=MOST_BYTES, include_encodings=ENCODINGS)["encoding"]
    if not encoding:
        raise unreadable
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        raise unreadable from None
    if NUL in text:
        raise unreadable
    if encoding.endswith("1252"):
        _refuse_rows_in_utf8(content, name)
    text = text.lstrip(BYTE_ORDER_MARK).rstrip(DOS_END_OF_FILE)
    return re.sub("\r+\n|\r", "\n", text)


def _refuse_rows_in_utf8(content: bytes, name: str) -> None:
    """Refuse a file that was joined from two encodings. It passes for Windows-1252, which garbles its other rows."""
    for number, line in enumerate(content.splitlines(), start=1):
        if not line.isascii() and "\N{REPLACEMENT CHARACTER}" not in line.decode(errors="replace"):
            raise InputError(
                f"{name}: row {number} is in UTF-8, and other rows are not. Save the parts again as UTF-8."
            )


def spell(cell: object) -> str:
    """Return a cell as text. A missing one is empty, and 2.0 is "2", since one gap makes a column's integers floats."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def split_rows(content: bytes, name: str, required: Columns) -> list[FileRow]:
    """Return the file's rows, with its header among them. The `required` columns decide the sheet or the delimiter."""
    try:
        if content.startswith(PARQUET_START):
            return _from_parquet(content, name)
        if content.startswith(ZIP_START):
            return _from_workbook(content, name, required)
    except (ValueError, KeyError, OSError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: cannot be read ({error}). Save it again as CSV or xlsx.") from None

    text = decode(content, name)
    check_size(name, rows=text.count("\n"))
    if not JSON_START.match(text):
        return _from_delimited(text, name, required)
    if text.lstrip().startswith("["):
        return _from_json_array(text, name)
    return _from_json_lines(text, name)


def _from_parquet(content: bytes, name: str) -> list[FileRow]:
    metadata = pq.read_metadata(io.BytesIO(content))
    unpacked_size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    check_size(name, size=unpacked_size, rows=metadata.num_rows)
    return _from_frame(pd.read_parquet(io.BytesIO(content)))


def _from_workbook(content: bytes, name: str, required: Columns) -> list[FileRow]:
    """Return the rows of the one sheet that has the required columns, or of the first sheet if none has."""
    unpacked_size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    check_size(name, size=unpacked_size)
    sheets = _read_sheets(content)
    fitting = [title for title, rows in sheets.items() if find_header(rows, required) is not None]
    if len(fitting) > 1:
        raise InputError(f"{name}: the sheets {', '.join(fitting)} all hold such a table. Keep one, or join them.")
    check_size(name, rows=max(len(rows) for rows in sheets.values()))
    title = fitting[0] if fitting else next(iter(sheets))
    return sheets[title]


def _read_sheets(content: bytes) -> dict[str, list[FileRow]]:
    """Return the rows that hold something, by their sheet's title."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    sheets = {}
    for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        # A cell that was merely touched, far out, would make the grid that the sheet declares huge.
        sheet.reset_dimensions()
        rows = []
        for number, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
            if any(cell is not None for cell in cells):
                rows.append(FileRow(number, [unescape(spell(cell)) for cell in cells]))
        sheets[sheet.title] = rows
    return sheets


def _from_json_array(text: str, name: str) -> list[FileRow]:
    try:
        records = [{**record} for record in json.loads(text)]  # unpacking raises a TypeError for what is no object
        return _from_frame(pd.DataFrame(records, dtype=object))
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: not a JSON array of objects ({error}). Mend it, or save it as CSV.") from None


def _from_json_lines(text: str, name: str) -> list[FileRow]:
    records = {}
    problems = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            records[number] = {**json.loads(line)}
        except (ValueError, TypeError):
            problems.append(f"row {number}: not a JSON object. Put one whole object on each line.")
    refuse(name, problems)
    return _from_frame(pd.DataFrame(records.values(), dtype=object), numbers=list(records))


def _from_frame(frame: pd.DataFrame, numbers: Sequence[int] | None = None) -> list[FileRow]:
    """Return the columns' names as row 0, and then the frame's rows under `numbers`, or else counted from 1."""
    if numbers is None:
        numbers = range(1, len(frame) + 1)
    header = FileRow(0, [str(column) for column in frame.columns])
    body = frame.astype(object).map(_spell_or_join).to_numpy().tolist()
    return [header, *(FileRow(number, cells) for number, cells in zip(numbers, body, strict=True))]


def _spell_or_join(cell: object) -> str:
    """Spell a cell. A list, such as a row's options, is written as it would be in a CSV file: `is|are`."""
    if isinstance(cell, list | np.ndarray):
        return "|".join(spell(item) for item in cell)
    return spell(cell)


def _from_delimited(text: str, name: str, required: Columns) -> list[FileRow]:
    """Read CSV or TSV one row at a time, so that a row with a stray quotation mark spoils no other."""
    lines = text.split("\n")
    delimiter, width = _choose_delimiter(lines, required)
    rows = []
    start = 0
    while start < len(lines):
        cells, line_count = _read_row(lines, start, delimiter)
        row_lines = lines[start : start + line_count]
        if _looks_like_several_rows(row_lines, delimiter, width):
            raise InputError(
                f"{name}: rows {start + 1} to {start + line_count} look like rows of their own, but quotation "
                "marks join them into one. Close the quotation, or remove the line break in the cell."
            )
        rows.append(FileRow(start + 1, _strip_unquoted(cells, "\n".join(row_lines))))
        start += line_count
    return rows


def _choose_delimiter(lines: list[str], required: Columns) -> tuple[str, int]:
    """Return the delimiter that reveals the header, and the header's number of cells.

    Each delimiter is tried on each of the first lines. The most required columns win, and then the most cells.
    """

    def rank(trial: tuple[str, str]) -> tuple[int, int]:
        line, delimiter = trial
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
        return -len(find_missing(cells, required)), len(cells)

    header, delimiter = max(product(lines[:HEADER_WITHIN], DELIMITERS), key=rank)
    width = len(header.split(delimiter))
    if width == 1:
        delimiter = NUL  # the commas of a single column are text
    return delimiter, width


def _read_row(lines: list[str], start: int, delimiter: str) -> tuple[list[str], int]:
    """Return the cells of the row that begins at `lines[start]`, and the number of lines that it takes up."""
    remaining = (lines[index] + "\n" for index in range(start, len(lines)))
    reader = csv.reader(remaining, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return _split_loosely(lines[start], delimiter), 1
    return cells, reader.line_num


def _looks_like_several_rows(row_lines: list[str], delimiter: str, width: int) -> bool:
    """Say whether a row takes up several lines, of which the first and the last would each be a whole row."""
    if len(row_lines) == 1 or width == 1:
        return False
    return all(len(_split_loosely(line, delimiter)) == width for line in (row_lines[0], row_lines[-1]))


def _split_loosely(line: str, delimiter: str) -> list[str]:
    """Split a line that is not strict CSV. A quotation mark is text, unless it encloses a whole cell."""
    separator = re.escape(delimiter)
    quoted = rf' *"(?P<quoted>(?:[^"]|"")*)" *(?={separator}|$)'
    plain = f"(?P<plain>[^{separator}]*)"
    cells = []
    for match in re.finditer(f"(?:^|{separator})(?:{quoted}|{plain})", line):
        if match["quoted"] is None:
            cells.append(match["plain"])
        else:
            cells.append(match["quoted"].replace('""', '"'))
    return cells


def _strip_unquoted(cells: list[str], row_text: str) -> list[str]:
    """Strip the white space around each cell, unless it stood within quotation marks."""
    stripped = []
    for cell in cells:
        quoted = '"' + cell.replace('"', '""') + '"'
        stripped.append(cell if quoted in row_text else cell.strip())
    return stripped
