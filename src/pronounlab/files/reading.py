"""The one reader of users' tables: CSV, TSV, xlsx, JSON, JSON Lines and Parquet, as people and spreadsheets save them.

`formats` splits a file into rows. Here they are tidied, checked and given their columns' names.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, refuse
from pronounlab.files.formats import DELIMITERS, check_size, decode, read_bytes, split_rows
from pronounlab.files.headers import (
    HEADER_WITHIN,
    Columns,
    FileRow,
    find_header,
    find_missing,
    index_spellings,
    simplify,
)

SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".xlsx")
#: The other headers that a column `sentence` may have.
SENTENCE = ("sentences", "text")
#: What a spreadsheet leaves in a cell whose text it took for a formula.
FAILED_FORMULAS = ["#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"]
#: A cell that has a sentence's punctuation, or three words, is no header.
PROSE = re.compile(r"[.!?:]|\S \S+ \S")
NO_BREAK_SPACE = "\u00a0"

#: The limit on a cell that is used. It is far above real use, and turns a wrong file into a message.
MOST_CHARACTERS = 10_000
#: A message quotes so much of a cell.
QUOTED_CHARACTERS = 40


def read_table(
    path: Path, required: Columns, optional: Columns | None = None, prompts: Sequence[str] = ()
) -> pd.DataFrame:
    """Return all cells as text, indexed by their row's number in the file.

    The `required` and `optional` columns get their names in the code, and `attrs["headers"]` has all headers as they
    were typed. A table with `prompts` is for a model to read as it was written. Those columns keep the white space
    around their cells, and all columns keep their curly apostrophes.
    """
    return parse_table(read_bytes(path), str(path), required, optional, prompts)


def parse_table(
    content: bytes, name: str, required: Columns, optional: Columns | None = None, prompts: Sequence[str] = ()
) -> pd.DataFrame:
    """Do what `read_table` does, with a file's content. Messages call the file `name`."""
    raw_rows = split_rows(content, name, required)
    rows = _tidy_rows(raw_rows, straighten=not prompts)
    header, body = _separate_header(rows, required, name)

    known_columns = {**required, **(optional or {})}
    column_names = _name_columns(header.cells, known_columns)
    refuse(name, _check_layout(header, column_names, body))
    frame = _to_frame(header, column_names, body)

    problems = []
    for column in known_columns:
        if column in frame:
            problems += _find_long(frame[column], column)
    refuse(name, problems)

    for column in frame.columns.intersection(list(prompts)):
        frame[column] = _restore_margins(frame[column], raw_rows, column_names.index(column))
    return frame


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def read_lines(path: Path) -> pd.Series:
    """Return a text file's tidied lines, indexed by their numbers. Empty ones are left out."""
    text = read_text(path)
    check_size(path, rows=text.count("\n"))
    tidied = {number: _straighten(_tidy(line)) for number, line in enumerate(text.split("\n"), start=1)}
    lines = pd.Series({number: line for number, line in tidied.items() if line})
    if lines.empty:
        raise InputError(f"{path}: there is no text. Put a sentence on each line.")
    refuse(path, _find_long(lines, "line"))
    return lines


def starts_with_header(path: Path, required: Columns) -> bool:
    """Say whether a text file's first line is a table's header, as a spreadsheet saves it, and not a sentence."""
    first_line, _, _ = read_text(path).strip().partition("\n")
    cells = re.split(f"[{DELIMITERS}]", first_line)
    if any(PROSE.search(cell) for cell in cells):
        return False
    return not find_missing(cells, required)


def places(name: object, frame: pd.DataFrame | pd.Series) -> list[str]:
    """Name the file and row of each row of a table that was read, for a later message."""
    return [f"{name}: row {number}" for number in frame.index]


def recode(cells: pd.Series, values: Columns, what: str, problems: list[str]) -> pd.Series:
    """Replace each cell with the one of `values` that it spells.

    Any other cell becomes missing, and a message that calls it an unknown `what` is added to `problems`.
    """
    coded = cells.map(simplify).map(index_spellings(values))
    for number, cell in cells[coded.isna()].items():
        problems.append(f"row {number}: unknown {what} {cell!r}. Use one of: {', '.join(values)}.")
    return coded


def find_empty(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Describe each cell of these columns that is empty, or whose text a spreadsheet took for a formula and lost."""
    problems = []
    for column in columns:
        cells = frame[column]
        for number, cell in cells[cells.isin(["", *FAILED_FORMULAS])].items():
            state = f"{cell}, a failed formula" if cell else "empty"
            problems.append(f"row {number}: the {column} is {state}. Fill it in or delete the row.")
    return problems


def _tidy_rows(rows: list[FileRow], straighten: bool) -> list[FileRow]:
    """Tidy every cell, and drop the rows that are then empty."""
    tidied = []
    for row in rows:
        cells = [_tidy(cell) for cell in row.cells]
        if straighten:
            cells = [_straighten(cell) for cell in cells]
        if any(cells):
            tidied.append(FileRow(row.number, cells))
    return tidied


def _separate_header(rows: list[FileRow], required: Columns, name: str) -> tuple[FileRow, list[FileRow]]:
    """Return the header and the rows below it. Without a header, say what the row that comes closest lacks."""
    index = find_header(rows, required)
    if index is None:
        lacks = [find_missing(row.cells, required) for row in rows[:HEADER_WITHIN]]
        missing = min(lacks, key=len, default=list(required))
        raise InputError(
            f"{name}: no column {', '.join(map(repr, missing))}. "
            f"The file needs a header row with: {', '.join(required)}."
        )
    header = rows[index]
    body = rows[index + 1 :]
    if _has_row_numbers(header, body):
        header = FileRow(header.number, ["", *header.cells])
    return header, body


def _has_row_numbers(header: FileRow, body: list[FileRow]) -> bool:
    """Say whether each row starts with a distinct number that has no header, as R's `write.table` writes them."""
    longer_rows = [row for row in body if len(row.cells) == len(header.cells) + 1]
    numbers = {row.cells[0] for row in longer_rows if row.cells[0].isdecimal()}
    # If every last cell is empty, the rows merely end in a delimiter.
    return len(numbers) == len(body) and any(row.cells[-1] for row in body)


def _name_columns(headers: list[str], known_columns: Columns) -> list[str]:
    """Give each known column its name in the code, and any other its header. The list ends at the last header."""
    # A column that goes by its name in the code leaves its other names free for other columns.
    typed = {simplify(header) for header in headers}
    accepted = {column: () if simplify(column) in typed else others for column, others in known_columns.items()}
    name_by_spelling = index_spellings(accepted)

    names = [name_by_spelling.get(simplify(header), header) for header in headers]
    while not names[-1]:
        names.pop()
    return names


def _check_layout(header: FileRow, column_names: list[str], body: list[FileRow]) -> list[str]:
    if not body:
        return ["there is a header but no rows."]
    problems = []
    for column, count in Counter(column_names).items():
        if column and count > 1:
            problems.append(f"row {header.number}: two columns stand for {column!r}. Rename or remove one.")
    width = len(column_names)
    for row in body:
        extra_cells = row.cells[width:]
        if any(extra_cells):
            problems.append(_describe_stray(row.number, extra_cells, last_header=header.cells[width - 1]))
    return problems


def _describe_stray(number: int, extra_cells: list[str], last_header: str) -> str:
    stray = next(cell for cell in extra_cells if cell)
    problem = (
        f"row {number}: the cell {stray[:QUOTED_CHARACTERS]!r} stands past the header's last column, {last_header!r}. "
        "Delete it, or give its column a header."
    )
    if extra_cells[0]:
        problem += " If a separator within a cell has pushed it there, that cell needs quotation marks."
    return problem


def _to_frame(header: FileRow, column_names: list[str], body: list[FileRow]) -> pd.DataFrame:
    """Put the rows under their columns. One without a header is dropped if it is empty, or else named by its number."""
    width = len(column_names)
    padding = [""] * width
    padded_rows = [(row.cells + padding)[:width] for row in body]
    frame = pd.DataFrame(padded_rows, index=[row.number for row in body], dtype=str)

    used = [index for index in range(width) if column_names[index] or frame[index].any()]
    names = [column_names[index] or f"column_{index + 1}" for index in used]
    frame = frame[used].set_axis(names, axis=1)
    frame.attrs["headers"] = [header.cells[index] for index in used]
    return frame


def _find_long(cells: pd.Series, what: str) -> list[str]:
    lengths = cells.str.len()
    return [
        f"row {number}: the {what} has {length:,} characters, and the limit is {MOST_CHARACTERS:,}. Shorten it."
        for number, length in lengths[lengths > MOST_CHARACTERS].items()
    ]


def _restore_margins(cells: pd.Series, raw_rows: list[FileRow], column_index: int) -> list[str]:
    """Give a column's tidied cells back the white space that stood around them. An empty cell stays empty."""
    raw_cells = {row.number: row.cells for row in raw_rows}
    restored = []
    for number, cell in cells.items():
        if not cell:
            restored.append(cell)
            continue
        raw = re.sub("\r\n?", "\n", raw_cells[number][column_index]).replace(NO_BREAK_SPACE, "")
        leading = raw.removesuffix(raw.lstrip())
        trailing = raw.removeprefix(raw.rstrip())
        restored.append(leading + cell + trailing)
    return restored


def _tidy(cell: str) -> str:
    """Undo what editors do to text unasked."""
    text = unicodedata.normalize("NFC", cell)
    text = re.sub("\r\n?", "\n", text)
    text = text.replace(NO_BREAK_SPACE, " ")
    text = re.sub("[\u200b\ufeff]", "", text)  # these have no width
    text = text.strip()
    return re.sub(r"^'(?=[=+\-@])", "", text)  # this apostrophe keeps a cell from being a formula


def _straighten(text: str) -> str:
    """Make curly apostrophes straight. After an opening quotation mark, only one within a word is surely no mark."""
    has_opening_mark = re.search("[\u2018\u201a]", text)
    apostrophe = r"(?<=\w)\u2019(?=\w)" if has_opening_mark else "\u2019"
    return re.sub(apostrophe, "'", text)
