"""The report's tables, with the models side by side."""

from collections.abc import Collection

import pandas as pd

from pronounlab.experiments.declaration import Table
from pronounlab.experiments.words import in_words
from pronounlab.report.cells import MISSING, Pivot, fill, interval, label, pivot

WIDEST = 12  # columns, beyond which the measures become rows


def lay_out(about: Table, table: pd.DataFrame, printed: pd.DataFrame, comparable: Collection[str]) -> Pivot:
    """Models side by side. Each cell has its `text`, and may have an `interval` and a `printed` value."""
    rows = about.prepare(table.query(about.where) if about.where else table).reset_index(drop=True)
    unsaid = [key for key, value in about.usual.items() if set(rows[key]) == {value}]
    keys, frames = [key for key in (*contexts(rows), *about.keys) if key not in unsaid], []
    for heading, measure in about.measures.items():
        column, _, form = measure.partition(":")
        if column in rows and rows[column].notna().any():
            values = look_up(printed[(printed.table == about.table) & (printed.column == column)], rows, comparable)
            cells = {
                "measure": heading,
                "text": fill(f"{{{measure}}}", rows),
                "interval": interval(measure, rows, "{} to {}"),
                "printed": fill(f"{{value:{form}}}", values),
                "citation": values.source,
                "prose": not form,
            }
            frames.append(in_words(rows[["model", *keys]]).assign(**cells).replace({"printed": MISSING}, ""))
    wide = rows.model.nunique() * len(frames) <= WIDEST
    return pivot(pd.concat(frames), keys if wide else [*keys, "measure"], ["model", "measure"] if wide else ["model"])


def look_up(printed: pd.DataFrame, rows: pd.DataFrame, comparable: Collection[str]) -> pd.DataFrame:
    """Each row's printed `value` and its `source`. A printed value's `where` is like `group=he distractors=0`."""
    found = pd.DataFrame({"value": float("nan"), "source": ""}, index=rows.index)
    eligible = rows.condition.isin(list(comparable)) if "condition" in rows else True
    for entry in printed[printed.model.isin(rows.model)].itertuples():
        matches = (rows.model == entry.model) & eligible
        for key, value in (term.split("=") for term in entry.where.split()):
            matches &= rows[key].map(label) == value
        found.loc[matches, ["value", "source"]] = entry.value, entry.source
    return found


def has_measures(about: Table, table: pd.DataFrame) -> bool:
    """A run may be too small for them, or from a release that lacked them."""
    columns = [measure.partition(":")[0] for measure in about.measures.values()]
    return bool(len(table) and about.prepare(table).filter(columns).notna().any(axis=None))


def contexts(table: pd.DataFrame) -> list[str]:
    return [key for key in ("condition", "corpus", "task") if key in table and set(table[key].dropna()) - {"main"}]
