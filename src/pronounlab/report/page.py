"""The report: one page that needs no other file."""

import base64
import io
from collections.abc import Collection, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined
from PIL import Image

from pronounlab.experiments.declaration import Experiment
from pronounlab.experiments.job import Job
from pronounlab.experiments.words import heading
from pronounlab.files.artifacts import read_frame, read_metadata, write_text
from pronounlab.files.ownership import record_published, remove_dropped
from pronounlab.files.tables import LABELS, read_result
from pronounlab.methods.verdicts import Evidence
from pronounlab.report.provenance import describe_runs
from pronounlab.report.summary import list_findings, list_verdicts
from pronounlab.report.tables import has_measures, lay_out
from pronounlab.study.registry import EXPERIMENTS

PIXELS_PER_INCH = 135  # at which a figure's type is as large as the page's


def run(job: Job, template: str, printed: str, published: list[str], comparable: list[str], **about: Any) -> None:
    """Write the page, and remove the final files that the study no longer has. `published` are all that it has."""
    folder = job.output.page.parent
    paths = {
        kind: [path for path in job.input.files if path.suffix == f".{kind}"] for kind in ("csv", "png", "parquet")
    }
    remove_dropped(folder, published)
    record_published(folder, published)
    records = [read_metadata(folder / "provenance" / f"{path.stem}.json") for path in paths["csv"]]
    page = render(
        template,
        {path.stem: read_result(path) for path in paths["csv"]},
        {path.stem: path.read_bytes() for path in paths["png"]},
        {path.stem: example for path in paths["parquet"] for example in _read_example(path)},
        pd.read_csv(io.StringIO(printed)),
        comparable,
        study=folder.name,
        runs=describe_runs(records, folder),
        **about,
    )
    write_text(page, job.output.page)


def render(
    template: str,
    tables: Evidence,
    figures: Mapping[str, bytes],
    examples: Mapping[str, Mapping[str, str]],
    printed: pd.DataFrame,
    comparable: Collection[str],
    **about: Any,
) -> str:
    """`figures` are PNGs, and `comparable` the conditions whose protocol the printed values belong to."""

    def describe(name: str, declared: Experiment) -> dict[str, Any]:
        shown = [own for own in declared.tables if own.table in tables and has_measures(own, tables[own.table])]
        return {
            "name": name,
            "about": declared,
            "example": examples.get(name),
            "figures": [
                _embed(figures[key], key, own.caption) for key, own in declared.figures.items() if key in figures
            ],
            "tables": [(own, lay_out(own, tables[own.table], printed, comparable)) for own in shown],
            "warnings": list(dict.fromkeys(warning for own in shown for warning in own.warnings(tables[own.table]))),
        }

    sections = {name: own for name, declared in EXPERIMENTS.items() if (own := describe(name, declared))["tables"]}
    drawn = [own["figures"] for own in sections.values() if own["figures"]]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["spans"] = lambda columns: [
        (name, len(list(run))) for name, run in groupby(c[0] for c in columns)
    ]
    environment.filters["heading"], environment.tests["number"] = heading, pd.notna
    return environment.from_string(template).render(
        findings=list_findings(tables),
        lead=drawn and (drawn[0].pop(0) if len(drawn[0]) > 1 else drawn[0][0]),
        claims=list_verdicts(tables["claims"]) if "claims" in tables else [],
        sections=list(sections.values()),
        **about,
    )


def _read_example(path: Path) -> list[dict[str, str]]:
    about = read_metadata(path)
    run = ", ".join(about[key] for key in LABELS if about.get(key, "main") != "main")
    return list(read_frame(path).assign(run=run).to_dict("records"))


def _embed(png: bytes, name: str, caption: str) -> dict[str, Any]:
    image = Image.open(io.BytesIO(png))
    width = round(image.width / image.info["dpi"][0] * PIXELS_PER_INCH)
    return {"name": name, "caption": caption, "width": width, "data": base64.b64encode(png).decode()}
