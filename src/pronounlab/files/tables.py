"""Join the jobs' parts into the final tables, and write and read those as CSV."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pronounlab.files.artifacts import Metadata, check_sum, read_frame, read_metadata, readable, write_json, write_text

#: What a part's provenance can say about all its rows. They lead the table, in this order.
LABELS = ("model", "condition", "corpus", "task", "method", "route")
#: The columns that may hold users' text.
TEXT_COLUMNS = (
    *LABELS,
    "occupation",
    "sentence",
    "unmasked",
    "masked",
    "position",
    "to_position",
    "through_position",
    "reference",
    "layers",
    "instruction",
    "token",
    "gender",
    "keep",
    "target",
    "source",
    "test_set",
    "by",
    "group",
    "prompt",
    "continuation",
)
#: A spreadsheet takes a cell that starts in one of these ways for a formula, unless it is a NUMBER.
FORMULA = re.compile(r"[=+\-@\t\r]")
#: The apostrophe that keeps such a cell text.
GUARD = re.compile(f"^'(?={FORMULA.pattern})")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
#: The types of pandas that hold integers and booleans with gaps, by NumPy's code for their kind.
NULLABLE_TYPES = {"i": "Int64", "b": "boolean"}


def join_parts(paths: Sequence[Path]) -> pd.DataFrame:
    """Read stored parts, and `combine` them into one table."""
    parts = [read_frame(path) for path in paths]
    provenances = [read_metadata(path) for path in paths]
    return combine(parts, provenances)


def combine(parts: Sequence[pd.DataFrame], provenances: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Concatenate the parts, each with columns for the LABELS that its provenance gives."""
    frames = []
    for part, provenance in zip(parts, provenances, strict=True):
        labels = pd.DataFrame({label: provenance[label] for label in LABELS if label in provenance}, index=part.index)
        # Counts and flags keep their type where another model's part lacks their column.
        types = {column: NULLABLE_TYPES.get(dtype.kind, dtype) for column, dtype in part.dtypes.items()}
        frames.append(labels.join(part.astype(types)))
    table = pd.concat(frames, ignore_index=True)

    # The labels lead. After them, the part with the most columns decides the order.
    label_columns = [label for label in LABELS if label in table]
    widest = max(frames, key=lambda frame: len(frame.columns))
    order = dict.fromkeys([*label_columns, *widest.columns, *table.columns])
    return table[list(order)]


def to_csv(frame: pd.DataFrame, digits: int = 6) -> str:
    """Write a table with so many significant digits. Text that a spreadsheet would take for a formula is guarded."""
    guarded = frame.rename(columns=_guard)
    for index, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(dtype):
            guarded.isetitem(index, frame.iloc[:, index].map(_guard))
    return str(guarded.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n"))


def _guard(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str):
        return cell
    text = re.sub("\r\n?", "\n", cell)  # the writer would not quote a bare \r
    if FORMULA.match(text) and not NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def read_csv(path: Path) -> pd.DataFrame:
    """Read what `to_csv` wrote. Users' text stays text, since a model may be called `NA` or `900`."""
    with readable(path):
        table = pd.read_csv(path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
    unguarded = {column: table[column].str.replace(GUARD, "", regex=True) for column in TEXT_COLUMNS if column in table}
    return table.assign(**unguarded)


def write_result(table: pd.DataFrame, path: Path, provenance: Metadata) -> None:
    """Write a final table. CSV has no room for its provenance and checksum, so they go into the folder provenance/."""
    text = to_csv(table)
    write_text(text, path)
    checksum = hashlib.sha256(text.encode()).hexdigest()
    write_json({**provenance, "table_checksum": checksum}, provenance_of(path))


def read_result(path: Path) -> pd.DataFrame:
    """Read a final table, and refuse it if its provenance has a checksum that no longer holds."""
    provenance = provenance_of(path)
    checksum = read_metadata(provenance).get("table_checksum") if provenance.exists() else None
    if checksum:
        with readable(path):
            check_sum(path.read_bytes(), checksum)
    return read_csv(path)


def provenance_of(table: Path) -> Path:
    """Return provenance/<name>.json for a study's tables/<name>.csv."""
    return table.parents[1] / "provenance" / f"{table.stem}.json"
