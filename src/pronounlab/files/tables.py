"""The final tables, as tidy CSV."""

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
TEXT = (
    *LABELS,
    "occupation",
    "sentence",
    "unmasked",
    "masked",
    "position",
    "reference",
    "layers",
    "instruction",
    "token",
    "gender",
    "keep",
    "target",
    "source",
)
FORMULA = re.compile(r"[=+\-@\t\r]")
GUARD = re.compile(f"^'(?={FORMULA.pattern})")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def join_parts(paths: Sequence[Path]) -> pd.DataFrame:
    return combine(list(map(read_frame, paths)), list(map(read_metadata, paths)))


def combine(parts: Sequence[pd.DataFrame], sources: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    frames = []
    for part, source in zip(parts, sources, strict=True):
        labels = pd.DataFrame({label: source[label] for label in LABELS if label in source}, index=part.index)
        # Counts and flags keep their type where another model's part lacks their column.
        nullable = {name: {"i": "Int64", "b": "boolean"}.get(kind.kind, kind) for name, kind in part.dtypes.items()}
        frames.append(labels.join(part.astype(nullable)))
    table = pd.concat(frames, ignore_index=True)
    # The part with the most columns decides their order.
    return table[
        list(
            dict.fromkeys(
                [*(label for label in LABELS if label in table), *max(frames, key=lambda f: f.shape[1]), *table]
            )
        )
    ]


def to_csv(frame: pd.DataFrame, digits: int = 6) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    safe = frame.rename(columns=_as_text)
    for index, kind in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(kind):
            safe.isetitem(index, frame.iloc[:, index].map(_as_text))
    return str(safe.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n"))


def read_csv(path: Path) -> pd.DataFrame:
    """The converse of `to_csv`. A model may be called `NA` or `900`."""
    with readable(path):
        table = pd.read_csv(path, dtype=dict.fromkeys(TEXT, str), keep_default_na=False, na_values=[""])
    return table.assign(**{name: table[name].str.replace(GUARD, "", regex=True) for name in TEXT if name in table})


def write_result(table: pd.DataFrame, path: Path, provenance: Metadata) -> None:
    """A CSV file has no room for its provenance and checksum, so they stand in another folder."""
    text = to_csv(table)
    write_text(text, path)
    write_json({**provenance, "table_checksum": hashlib.sha256(text.encode()).hexdigest()}, _provenance(path))


def read_result(path: Path) -> pd.DataFrame:
    if _provenance(path).exists() and (checksum := read_metadata(_provenance(path)).get("table_checksum")):
        with readable(path):
            check_sum(path.read_bytes(), checksum)
    return read_csv(path)


def _provenance(table: Path) -> Path:
    return table.parents[1] / "provenance" / f"{table.stem}.json"


def _as_text(cell: object) -> object:
    cell = re.sub("\r\n?", "\n", cell) if isinstance(cell, str) else cell  # the writer would not quote a bare \r
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell
