"""The report: one page that needs no other file."""

import base64
import io
from collections.abc import Collection, Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from pronounlab.experiments.declaration import Section
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata, write_text
from pronounlab.files.tables import read_result
from pronounlab.report.cells import MISSING, Pivot, fill, label, pivot
from pronounlab.report.provenance import describe_runs
from pronounlab.study.registry import EXPERIMENTS

TITLES = {
    "fidelity": "Pronoun fidelity",
    "neurons": "Gender neurons",
    "bridge": "Between the papers",
    "tasks": "Your tasks",
}
WIDEST = 12  # columns, beyond which the measures become rows


def run(job: Job, template: str, printed: str, tables: list[str], comparable: list[str], **about: Any) -> None:
    """`tables` are all that the study has. Those of a part that was not asked for count if they exist."""
    folder = job.output.page.parent
    remove_dropped(folder, tables)
    paths = {suffix: [path for path in job.input.files if path.suffix == suffix] for suffix in (".csv", ".png")}
    records = [read_metadata(folder / "provenance" / f"{path.stem}.json") for path in paths[".csv"]]
    page = render(
        template,
        {path.stem: read_result(path) for path in paths[".csv"]},
        {path.stem: path.read_bytes() for path in paths[".png"]},
        pd.read_csv(io.StringIO(printed)),
        comparable,
        study=folder.name,
        runs=describe_runs(records, folder),
        **about,
    )
    write_text(page, job.output.page)


def remove_dropped(folder: Path, tables: Collection[str]) -> None:
    """The tables and figures of stages that the study no longer has. The parts that they were joined from stay."""
    figures = dict(chain(*(experiment.figures.items() for experiment in EXPERIMENTS.values())))
    for name in {path.stem for path in folder.glob("provenance/*.json")} - set(tables):
        drawn = [f"figures/{figure}.{kind}" for figure in figures if figures[figure] == name for kind in ("pdf", "png")]
        for path in (f"tables/{name}.csv", f"tables/{name}.tex", *drawn, f"provenance/{name}.json"):
            (folder / path).unlink(missing_ok=True)


def render(
    template: str,
    tables: Mapping[str, pd.DataFrame],
    figures: Mapping[str, bytes],
    printed: pd.DataFrame,
    comparable: Collection[str],
    **about: Any,
) -> str:
    """`figures` are PNGs, and `comparable` the conditions whose protocol the printed values belong to."""
    parts = {
        title: [
            {
                "about": section,
                "figures": [base64.b64encode(figures[name]).decode() for name in section.figures if name in figures],
                "table": lay_out(section, tables[section.table], printed, comparable),
                "warnings": section.warnings(tables[section.table]),
            }
            for experiment in EXPERIMENTS.values()
            if experiment.part == part
            for section in experiment.sections
            if section.table in tables and _has_measures(section, tables[section.table])
        ]
        for part, title in TITLES.items()
    }
    sentences = {name: claim.sentence for declared in EXPERIMENTS.values() for name, claim in declared.claims.items()}
    claims = tables["claims"].assign(claim=lambda rows: rows.claim.map(sentences)) if "claims" in tables else None
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["spans"] = lambda columns: [
        (name, len(list(run))) for name, run in groupby(c[0] for c in columns)
    ]
    environment.tests["number"] = pd.notna
    return environment.from_string(template).render(
        claims=None if claims is None else pivot(claims, ["claim", *_contexts(claims)], ["model"]),
        parts={title: sections for title, sections in parts.items() if sections},
        **about,
    )


def lay_out(section: Section, table: pd.DataFrame, printed: pd.DataFrame, comparable: Collection[str]) -> Pivot:
    """Models side by side. Each cell has its `text`, and may have an `interval` and a `printed` value."""
    rows = section.prepare(table.query(section.where) if section.where else table).reset_index(drop=True)
    unsaid = [key for key, value in section.usual.items() if set(rows[key]) == {value}]
    keys, frames = [key for key in (*_contexts(rows), *section.keys) if key not in unsaid], []
    for heading, measure in section.measures.items():
        column, _, form = measure.partition(":")
        if column in rows and rows[column].notna().any():
            values = look_up(printed[(printed.table == section.table) & (printed.column == column)], rows, comparable)
            cells = {
                "measure": heading,
                "text": fill(f"{{{measure}}}", rows),
                "interval": fill(f"{{{column}_low:{form}}} to {{{column}_high:{form}}}", rows),
                "printed": fill(f"{{value:{form}}}", values),
                "citation": values.source,
                "prose": not form,
            }
            frames.append(rows[["model", *keys]].assign(**cells).replace({"interval": MISSING, "printed": MISSING}, ""))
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


def _has_measures(section: Section, table: pd.DataFrame) -> bool:
    """A run may be too small for them, or from a release that lacked them."""
    columns = [measure.partition(":")[0] for measure in section.measures.values()]
    return bool(len(table) and section.prepare(table).filter(columns).notna().any(axis=None))


def _contexts(table: pd.DataFrame) -> list[str]:
    return [key for key in ("condition", "corpus", "task") if key in table and set(table[key].dropna()) - {"main"}]
