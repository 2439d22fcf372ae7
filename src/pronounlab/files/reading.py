"""The one reader of users' tables: CSV, TSV, xlsx, JSON Lines and Parquet, as spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from pronounlab.errors import InputError, refuse

#: A column's name in the code, and the other headers that it may have.
Columns = Mapping[str, Sequence[str]]
#: Each row's number in the file, and its cells.
NumberedRows = list[tuple[int, list[str]]]


SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".xlsx")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DELIMITERS = "\t,;|"
HEADER_WITHIN = 30
SENTENCE = ("sentences", "text")
FAILED_FORMULAS = ["#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"]

# Far above real use. They turn a wrong file into a message, not into an hour's wait.
MOST_BYTES = 200_000_000  # also when unpacked
MOST_ROWS = 1_000_000
MOST_CHARACTERS = 10_000  # in a cell that is used


def read_table(
    path: Path, required: Columns, optional: Columns | None = None, prompts: Sequence[str] = ()
) -> pd.DataFrame:
    """All cells as text, indexed by row number. `attrs["headers"]` has the headers as they were typed.

    A table with `prompts` is for a model to read as it was written. Those columns keep the white space around their
    cells, and all columns keep their curly apostrophes.
    """
    return parse_table(_read(path), str(path), required, optional, prompts)


def starts_with_header(path: Path, required: Columns) -> bool:
    """Whether a text file's first line is a table's header, as a spreadsheet saves it."""
    cells = re.split(f"[{DELIMITERS}]", read_text(path).strip().partition("\n")[0])
    named = [cell.strip(' "') for cell in cells if not re.search(r"[.!?:]|\S \S+ \S", cell)]
    return len(named) == len(cells) and _matches(named, required) == len(required)


def read_text(path: Path) -> str:
    return _decode(_read(path), str(path))


def read_lines(path: Path) -> pd.Series:
    """A text file's lines by number, without the empty ones."""
    text = read_text(path)
    check_size(path, rows=text.count("\n"))
    tidied = {number: _straighten(_tidy(line)) for number, line in enumerate(text.split("\n"), 1)}
    lines = pd.Series({number: line for number, line in tidied.items() if line})
    refuse(path, _find_long(lines, "line") if len(lines) else ["there is no text. Put a sentence on each line."])
    return lines


def check_size(name: object, size: int = 0, rows: int = 0) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{name}: holds {size / 1e6:,.0f} MB, and the limit is {MOST_BYTES // 10**6}. Use a part of it."
        )
    if rows > MOST_ROWS + HEADER_WITHIN:
        raise InputError(f"{name}: has {rows:,} rows, and the limit is {MOST_ROWS:,}. Use a part of it.")


def places(name: object, frame: pd.DataFrame | pd.Series) -> list[str]:
    """Where each row of a table that was read stands, for a later message."""
    return [f"{name}: row {number}" for number in frame.index]


def parse_table(
    content: bytes, name: str, required: Columns, optional: Columns | None = None, prompts: Sequence[str] = ()
) -> pd.DataFrame:
    raw = _split(content, name, required)
    tidied = [
        (number, [_tidy(cell) if prompts else _straighten(_tidy(cell)) for cell in cells]) for number, cells in raw
    ]
    rows = [(number, cells) for number, cells in tidied if any(cells)]
    start = _find_header(rows, required)
    if start is None:
        seen = max((cells for _, cells in rows[:HEADER_WITHIN]), key=lambda c: _matches(c, required), default=[])
        missing = [column for column in required if not _matches(seen, {column: required[column]})]
        raise InputError(
            f"{name}: no column {', '.join(map(repr, missing))}. "
            f"The file needs a header row with: {', '.join(required)}."
        )
    (line, header), body = rows[start], rows[start + 1 :]
    # R's `write.table` numbers the rows, and gives that column no header.
    numbers = {cells[0] for _, cells in body if len(cells) == len(header) + 1 and cells[0].isdecimal()}
    if len(numbers) == len(body) and any(cells[-1] for _, cells in body):
        header = ["", *header]
    # A column that goes by its own name leaves its other names free for other columns.
    columns, typed = {**required, **(optional or {})}, set(map(_key, header))
    known = _spellings({column: () if _key(column) in typed else others for column, others in columns.items()})
    names = [known.get(_key(cell), cell) for cell in header]
    width = max(index for index, column in enumerate(names) if column) + 1
    problems = [
        f"row {line}: two columns stand for {column!r}. Rename or remove one."
        for column in dict.fromkeys(names)
        if column and names.count(column) > 1
    ]
    problems += [_describe_stray(number, cells, header[:width]) for number, cells in body if any(cells[width:])]
    refuse(name, problems if body else ["there is a header but no rows."])
    padded = [(cells + [""] * width)[:width] for _, cells in body]
    frame = pd.DataFrame(padded, index=[number for number, _ in body], dtype=str)
    used = [index for index in range(width) if names[index] or frame[index].any()]
    frame = frame[used].set_axis([names[index] or f"column_{index + 1}" for index in used], axis=1)
    refuse(name, [problem for column in columns if column in frame for problem in _find_long(frame[column], column)])
    raw_cells = dict(raw)
    for column in prompts:
        at = names.index(column)
        frame[column] = [
            _with_margins(cell, raw_cells[number][at]) if cell else cell for number, cell in frame[column].items()
        ]
    frame.attrs["headers"] = [header[index] for index in used]
    return frame


def spell(cell: object) -> str:
    """Return a cell as text. A missing one is empty, and 2.0 is "2", since one gap makes a column's integers floats."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def recode(cells: pd.Series, values: Columns, what: str, problems: list[str]) -> pd.Series:
    """Each cell as the value that it spells. Unknown cells are added to `problems`."""
    coded = cells.map(_key).map(_spellings(values))
    problems += [
        f"row {number}: unknown {what} {cell!r}. Use one of: {', '.join(values)}."
        for number, cell in cells[coded.isna()].items()
    ]
    return coded


def find_empty(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """And the cells whose text a spreadsheet took for a formula, and lost."""
    return [
        f"row {number}: the {column} is {cell + ', a failed formula' if cell else 'empty'}. "
        "Fill it in or delete the row."
        for column in columns
        for number, cell in frame[column][frame[column].isin(["", *FAILED_FORMULAS])].items()
    ]


def _find_long(cells: pd.Series, what: str) -> list[str]:
    lengths = cells.str.len()
    return [
        f"row {number}: the {what} has {length:,} characters, and the limit is {MOST_CHARACTERS:,}. Shorten it."
        for number, length in lengths[lengths > MOST_CHARACTERS].items()
    ]


def _describe_stray(number: int, cells: list[str], header: list[str]) -> str:
    extra = cells[len(header) :]
    stray = next(filter(None, extra))
    problem = (
        f"row {number}: the cell {stray[:40]!r} stands past the header's last column, {header[-1]!r}. "
        "Delete it, or give its column a header."
    )
    if extra[0]:
        problem += " If a separator within a cell has pushed it there, that cell needs quotation marks."
    return problem


def _with_margins(tidy: str, raw: str) -> str:
    """Give a tidied cell back the white space that stood around it."""
    plain = re.sub("\r\n?", "\n", raw).replace("\u00a0", "")
    leading = plain[: len(plain) - len(plain.lstrip())]
    trailing = plain[len(plain.rstrip()) :]
    return leading + tidy + trailing


def _check_unmixed(content: bytes, name: str) -> None:
    """No one encoding reads a file that was joined from two."""
    for number, line in enumerate(content.splitlines(), 1):
        if not line.isascii() and "\ufffd" not in line.decode(errors="replace"):
            raise InputError(
                f"{name}: row {number} is in UTF-8, and other rows are not. Save the parts again as UTF-8."
            )


def _read(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path; it is read from {Path.cwd()}.") from None


def _split(content: bytes, name: str, required: Columns) -> NumberedRows:
    try:
        if content.startswith(b"PAR1"):
            about = pq.read_metadata(io.BytesIO(content))
            check_size(
                name, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), about.num_rows
            )
            return _from_frame(pd.read_parquet(io.BytesIO(content)))
        if content.startswith(b"PK\x03\x04"):
            check_size(name, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
            return _choose_sheet(_from_workbook(content), name, required)
    except (ValueError, KeyError, OSError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: cannot be read ({error}). Save it again as CSV or xlsx.") from None
    text = _decode(content, name)
    check_size(name, rows=text.count("\n"))
    return _from_json(text, name) if re.match(r"\s*(\[\s*)?\{", text) else _from_text(text, name, required)


def _decode(content: bytes, name: str) -> str:
    import chardet  # `selftest` runs without it

    encoding = chardet.detect(content, max_bytes=MOST_BYTES, include_encodings=ENCODINGS)["encoding"]
    with suppress(UnicodeDecodeError):
        if encoding and "\0" not in (text := content.decode(encoding)):
            if encoding.lower().endswith("1252"):
                _check_unmixed(content, name)
            return re.sub("\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    raise InputError(f"{name}: not a table that can be read. Save it as CSV (UTF-8) or xlsx.")


def _from_text(text: str, name: str, required: Columns) -> NumberedRows:
    """The delimiter is the one that reveals the header."""
    lines = text.split("\n")
    splits = [
        (_matches(cells, required), len(cells), delimiter)
        for line in lines[:HEADER_WITHIN]
        for delimiter in DELIMITERS
        for cells in [[cell.strip(' "') for cell in line.split(delimiter)]]
    ]
    _, width, delimiter = max(splits, key=lambda split: split[:2])
    if width == 1:
        delimiter = "\0"  # a single column, whose commas are text
    rows: NumberedRows = []
    position = 0
    while position < len(lines):
        remaining = (lines[index] + "\n" for index in range(position, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = _split_loosely(lines[position], delimiter), 1
        spanned = lines[position : position + length]
        if min(length, width) > 1 and all(len(_split_loosely(spanned[at], delimiter)) == width for at in (0, -1)):
            raise InputError(
                f"{name}: rows {position + 1} to {position + length} look like rows of their own, but quotation "
                "marks join them into one. Close the quotation, or remove the line break in the cell."
            )
        rows.append((position + 1, _strip_unquoted(cells, "\n".join(spanned))))
        position += length
    return rows


def _strip_unquoted(cells: list[str], record: str) -> list[str]:
    """White space around a cell is part of it only within quotation marks."""
    return [cell if '"{}"'.format(cell.replace('"', '""')) in record else cell.strip() for cell in cells]


def _split_loosely(line: str, delimiter: str) -> list[str]:
    """For a line that is not strict CSV: a quotation mark is text, unless it encloses a whole cell."""
    separator = re.escape(delimiter)
    cells = re.finditer(rf'(?:^|{separator})(?: *"((?:[^"]|"")*)" *(?={separator}|$)|([^{separator}]*))', line)
    return [cell[2] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]


def _from_json(text: str, name: str) -> NumberedRows:
    """An array of objects, or an object on each line."""
    if text.lstrip().startswith("["):
        try:
            return _from_frame(pd.DataFrame([{**record} for record in json.loads(text)], dtype=object))
        except (ValueError, TypeError) as error:
            raise InputError(f"{name}: not a JSON array of objects ({error}). Mend it, or save it as CSV.") from None
    records, problems = {}, []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (ValueError, TypeError):
                problems.append(f"row {number}: not a JSON object. Put one whole object on each line.")
    refuse(name, problems)
    return _from_frame(pd.DataFrame(records.values(), dtype=object), list(records))


def _from_frame(frame: pd.DataFrame, numbers: Sequence[int] | None = None) -> NumberedRows:
    def as_text(cell: object) -> str:
        return "|".join(map(spell, cell)) if isinstance(cell, list | np.ndarray) else spell(cell)

    cells = frame.astype(object).map(as_text).to_numpy().tolist()
    return [(0, list(map(str, frame.columns))), *zip(numbers or range(1, len(cells) + 1), cells, strict=True)]


def _from_workbook(content: bytes) -> dict[str, NumberedRows]:
    """Only the cells that hold something. One that was merely touched, far out, would make a sheet's grid huge."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    sheets = {}
    for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()
        rows = enumerate(sheet.iter_rows(values_only=True), 1)
        sheets[sheet.title] = [
            (number, [unescape(spell(cell)) for cell in row])
            for number, row in rows
            if any(cell is not None for cell in row)
        ]
    return sheets


def _choose_sheet(sheets: dict[str, NumberedRows], name: str, required: Columns) -> NumberedRows:
    fitting = [title for title, rows in sheets.items() if _find_header(rows, required) is not None]
    if len(fitting) > 1:
        raise InputError(f"{name}: the sheets {', '.join(fitting)} all hold such a table. Keep one, or join them.")
    check_size(name, rows=max(map(len, sheets.values())))
    return sheets[(fitting or list(sheets))[0]]


def _find_header(rows: NumberedRows, required: Columns) -> int | None:
    complete = (_matches(cells, required) == len(required) for _, cells in rows[:HEADER_WITHIN])
    return next((index for index, found in enumerate(complete) if found), None)


def _matches(cells: Sequence[str], columns: Columns) -> int:
    spellings = _spellings(columns)
    return len({spellings[key] for key in map(_key, cells) if key in spellings})


def _spellings(values: Columns) -> dict[str, str]:
    return {_key(spelling): value for value, others in values.items() for spelling in (value, *others)}


def _key(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.casefold())


def _straighten(text: str) -> str:
    """Make curly apostrophes straight. After an opening quotation mark, only one within a word is surely no mark."""
    apostrophe = r"(?<=\w)\u2019(?=\w)" if re.search("[\u2018\u201a]", text) else "\u2019"
    return re.sub(apostrophe, "'", text)


def _tidy(cell: str) -> str:
    """Undo what editors do to text unasked, and the apostrophe that keeps a cell from being a formula."""
    text = re.sub("\r\n?", "\n", unicodedata.normalize("NFC", cell)).replace("\u00a0", " ")
    return re.sub(r"^'(?=[=+\-@])", "", re.sub("[\u200b\ufeff]", "", text).strip())
