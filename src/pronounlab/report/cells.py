"""From a tidy table to rows of formatted cells, for the page and for LaTeX."""

from collections.abc import Sequence
from string import Formatter
from typing import Any, NamedTuple

import pandas as pd

MISSING = "\u2013"


class Row(NamedTuple):
    keys: list[str]  # empty where they repeat the row above
    cells: list[dict[str, Any] | None]


class Pivot(NamedTuple):
    keys: Sequence[str]
    columns: list[tuple[str, ...]]
    rows: list[Row]


def fill(form: str, table: pd.DataFrame) -> list[str]:
    """The format with each row's values, or a dash where one is missing."""
    names = [name for _, name, _, _ in Formatter().parse(form) if name]
    rows = table.reindex(columns=names)
    return [
        MISSING if lacks else form.format(**row)
        for row, lacks in zip(rows.to_dict("records"), rows.isna().any(axis=1), strict=True)
    ]


def interval(measure: str, table: pd.DataFrame, form: str) -> list[str]:
    """Of a column and its format, such as `iia:.2f`. `form` has two fields. Empty where there is none."""
    column, _, digits = measure.partition(":")
    ends = (f"{{{column}_{end}:{digits}}}" for end in ("low", "high"))
    return ["" if text == MISSING or "inf" in text else text for text in fill(form.format(*ends), table)]


def label(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def pivot(cells: pd.DataFrame, keys: Sequence[str], across: Sequence[str]) -> Pivot:
    """Rows are grouped by their keys, and values keep the order in which they first appear."""
    placed = {
        (tuple(label(cell[key]) for key in keys), tuple(label(cell[key]) for key in across)): cell
        for cell in cells.to_dict("records")
    }
    rows, columns = (_grouped([place[side] for place in placed]) for side in (0, 1))
    return Pivot(
        keys,
        columns,
        [
            Row(
                [key if row[: at + 1] != above[: at + 1] else "" for at, key in enumerate(row)],
                [placed.get((row, column)) for column in columns],
            )
            for row, above in zip(rows, [(), *rows], strict=False)
        ],
    )


def _grouped(keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    first: dict[tuple[str, ...], int] = {}
    return sorted(
        dict.fromkeys(keys), key=lambda key: [first.setdefault(key[: at + 1], len(first)) for at in range(len(key))]
    )
