"""Turn a tidy table into rows of formatted cells, for the page and for LaTeX."""

from collections.abc import Sequence
from string import Formatter
from typing import Any, NamedTuple

import pandas as pd

MISSING = "\N{EN DASH}"

#: A row of the tidy table, by column. It becomes one cell of the grid.
Cell = dict[str, Any]
#: The labels that head a row or a column of the grid, from the outermost to the innermost.
Heading = tuple[str, ...]


class Row(NamedTuple):
    keys: list[str]  # a label is empty where it and all before it repeat the row above
    cells: list[Cell | None]  # one for each column


class Pivot(NamedTuple):
    """A grid of cells. `keys` are the tidy table's columns whose values head the rows."""

    keys: Sequence[str]
    columns: list[Heading]
    rows: list[Row]


def fill(form: str, table: pd.DataFrame) -> list[str]:
    """Fill a format such as "{iia:.2f} ({n})" from each row. A row that lacks one of the values gets a dash."""
    fields = [field for _, field, _, _ in Formatter().parse(form) if field]
    values = table.reindex(columns=fields)
    lacks_value = values.isna().any(axis=1)
    return [
        MISSING if is_lacking else form.format(**row)
        for row, is_lacking in zip(values.to_dict("records"), lacks_value, strict=True)
    ]


def interval(measure: str, table: pd.DataFrame, form: str) -> list[str]:
    """Write each row's interval of a measure, or nothing where it is missing or unbounded.

    For the measure "iia:.2f" and the form "{} to {}", that is "{iia_low:.2f} to {iia_high:.2f}".
    """
    column, _, digits = measure.partition(":")
    low_field = "{" + f"{column}_low:{digits}" + "}"
    high_field = "{" + f"{column}_high:{digits}" + "}"
    texts = fill(form.format(low_field, high_field), table)
    return ["" if text == MISSING or "inf" in text else text for text in texts]


def label(value: Any) -> str:
    """Write a key's value as it heads a row or a column: 2.0 as "2", and a missing one as nothing."""
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)


def pivot(cells: pd.DataFrame, keys: Sequence[str], across: Sequence[str]) -> Pivot:
    """Arrange the tidy rows in a grid, whose rows go by the columns `keys` and whose columns go by `across`.

    `DataFrame.pivot` would sort the labels, and needs a key. Here they keep their order, and there may be no key.
    """
    cell_by_place = {}
    for cell in cells.to_dict("records"):
        row = tuple(label(cell[key]) for key in keys)
        column = tuple(label(cell[key]) for key in across)
        cell_by_place[row, column] = cell
    row_headings = _group_headings([row for row, _ in cell_by_place])
    column_headings = _group_headings([column for _, column in cell_by_place])

    rows = []
    above: Heading = ()
    for row in row_headings:
        row_cells = [cell_by_place.get((row, column)) for column in column_headings]
        rows.append(Row(_without_repeats(row, above), row_cells))
        above = row
    return Pivot(keys, column_headings, rows)


def _group_headings(headings: list[Heading]) -> list[Heading]:
    """List the distinct headings, with those that start alike together, and otherwise in order of first appearance."""
    first_seen: dict[Heading, int] = {}
    for heading in headings:
        for prefix in _prefixes(heading):
            first_seen.setdefault(prefix, len(first_seen))
    return sorted(set(headings), key=lambda heading: [first_seen[prefix] for prefix in _prefixes(heading)])


def _without_repeats(heading: Heading, above: Heading) -> list[str]:
    """Blank out the leading labels that the row above has too."""
    return ["" if prefix == above[: len(prefix)] else prefix[-1] for prefix in _prefixes(heading)]


def _prefixes(heading: Heading) -> list[Heading]:
    return [heading[:length] for length in range(1, len(heading) + 1)]
