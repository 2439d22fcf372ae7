"""Recognise a table's header row, however its names were spelt."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

#: Each column's name in the code, and the other headers that it may have.
Columns = Mapping[str, Sequence[str]]

#: The header must be among so many first rows. Those above it, such as a title, are passed over.
HEADER_WITHIN = 30
WHOLE_NUMBER = re.compile(r"-?[0-9]+(\.0)?")


class FileRow(NamedTuple):
    """A row's number as the user's editor shows it, and its cells as text."""

    number: int
    cells: list[str]


def find_header(rows: Sequence[FileRow], required: Columns) -> int | None:
    """Return the index of the first row that names all the required columns, if there is one near the top."""
    for index, row in enumerate(rows[:HEADER_WITHIN]):
        if not find_missing(row.cells, required):
            return index
    return None


def find_missing(cells: Sequence[str], columns: Columns) -> list[str]:
    """List the columns that none of the cells names."""
    name_by_spelling = index_spellings(columns)
    named = {name_by_spelling.get(simplify(cell)) for cell in cells}
    return [column for column in columns if column not in named]


def index_spellings(names: Columns) -> dict[str, str]:
    """Map each simplified spelling to the name that it stands for."""
    name_by_spelling = {}
    for name, other_spellings in names.items():
        for spelling in (name, *other_spellings):
            name_by_spelling[simplify(spelling)] = name
    return name_by_spelling


def simplify(spelling: str) -> str:
    """Drop capitals, spaces and punctuation, so that "Pronoun type" equals "pronoun_type".

    A whole number keeps its value: "1.0" equals "1", and "-1" does not.
    """
    if WHOLE_NUMBER.fullmatch(spelling.strip()):
        return spelling.strip().removesuffix(".0")
    return re.sub(r"[\W_]+", "", spelling.casefold())
