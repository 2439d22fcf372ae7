"""Lay out the report's tables, with the models side by side."""

from collections.abc import Collection

import pandas as pd

from pronounlab.experiments.declaration import Table
from pronounlab.experiments.words import in_words
from pronounlab.report.cells import MISSING, Pivot, fill, interval, label, pivot

#: If a column for each of several models and each measure would make more than this, the measures become rows.
MOST_COLUMNS = 12
YES_OR_NO = {"True": "yes", "False": "no"}


def lay_out(declared: Table, table: pd.DataFrame, printed: pd.DataFrame, comparable: Collection[str]) -> Pivot:
    """Arrange a final table as it is declared.

    Each cell has its `text`, and may have an `interval` and the paper's figure from `printed`. That is shown only under
    the conditions that are `comparable`.
    """
    rows = table.query(declared.where) if declared.where else table
    rows = declared.prepare(rows).reset_index(drop=True)
    unsaid_keys = [key for key, usual in declared.usual.items() if set(rows[key]) == {usual}]
    keys = [key for key in (*contexts(rows), *declared.keys) if key not in unsaid_keys]
    printed = printed[printed.table == declared.table]

    cells_by_measure = []
    for heading, measure in declared.measures.items():
        column, _, number_format = measure.partition(":")
        if column not in rows or rows[column].isna().all():
            continue
        in_paper = _look_up_printed(printed[printed.column == column], rows, comparable)
        texts = fill("{" + measure + "}", rows)
        is_boolean = pd.api.types.infer_dtype(rows[column]) == "boolean"
        cells = in_words(rows[["model", *keys]]).assign(
            measure=heading,
            text=[YES_OR_NO.get(text, text) for text in texts] if is_boolean else texts,
            interval=interval(measure, rows, "{} to {}"),
            printed=fill("{value:" + number_format + "}", in_paper),
            citation=in_paper.source,
            prose=not number_format,
        )
        cells_by_measure.append(cells.replace({"printed": MISSING}, ""))

    all_cells = pd.concat(cells_by_measure)
    n_models = rows.model.nunique()
    if n_models == 1 or n_models * len(cells_by_measure) <= MOST_COLUMNS:
        return pivot(all_cells, keys, across=["model", "measure"])
    return pivot(all_cells, [*keys, "measure"], across=["model"])


def _look_up_printed(printed: pd.DataFrame, rows: pd.DataFrame, comparable: Collection[str]) -> pd.DataFrame:
    """Return the paper's `value` for each row, if it has one, and the `source` to cite.

    A printed value's `where` says which rows it belongs to, in the form "group=he distractors=0".
    """
    in_paper = pd.DataFrame({"value": float("nan"), "source": ""}, index=rows.index)
    for entry in printed[printed.model.isin(rows.model)].itertuples():
        matches = rows.model == entry.model
        if "condition" in rows:
            matches &= rows.condition.isin(list(comparable))
        for term in entry.where.split():
            key, value = term.split("=")
            matches &= rows[key].map(label) == value
        in_paper.loc[matches, "value"] = entry.value
        in_paper.loc[matches, "source"] = entry.source
    return in_paper


def has_measures(declared: Table, table: pd.DataFrame) -> bool:
    """Say whether the table has a value of any measure. A run may be too small for them, or from an older release."""
    if len(table) == 0:
        return False
    columns = [measure.partition(":")[0] for measure in declared.measures.values()]
    measures = declared.prepare(table).filter(columns)
    return bool(measures.notna().any(axis=None))


def contexts(table: pd.DataFrame) -> list[str]:
    """List those of the columns `condition`, `corpus` and `task` that have a value other than "main"."""
    present = [key for key in ("condition", "corpus", "task") if key in table]
    return [key for key in present if set(table[key].dropna()) - {"main"}]
