"""The job that writes the report, which is one page that needs no other file."""

import base64
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, StrictUndefined
from PIL import Image

from pronounlab.experiments.declaration import Experiment, Quote, Table
from pronounlab.experiments.job import Job
from pronounlab.experiments.words import heading
from pronounlab.files.artifacts import read_frame, read_metadata, write_text
from pronounlab.files.ownership import record_published, remove_dropped
from pronounlab.files.tables import LABELS, provenance_of, read_result
from pronounlab.methods.verdicts import Evidence
from pronounlab.report.cells import Heading, Pivot
from pronounlab.report.provenance import describe_runs
from pronounlab.report.summary import list_findings, list_verdicts
from pronounlab.report.tables import has_measures, lay_out
from pronounlab.study.registry import EXPERIMENTS

PIXELS_PER_INCH = 135  # at which a figure's type is as large as the page's
#: An interval in a finding, such as (31 to 50%) or (-2 to +9 points).
INTERVAL = re.compile(r"(\([-+]?[\d.]+ to [-+]?[\d.]+(?:%| points)?\))")


class Picture(NamedTuple):
    """A figure as the page embeds it."""

    name: str
    caption: str
    width: int  # in the page's pixels
    data: str  # the PNG in base 64


class ShownTable(NamedTuple):
    declared: Table
    grid: Pivot

    @property
    def has_intervals(self) -> bool:
        """Whether an interval stands in any of the cells."""
        return any(cell and cell["interval"] for row in self.grid.rows for cell in row.cells)

    @property
    def has_printed(self) -> bool:
        """Whether a paper's figure stands in any of the cells."""
        return any(cell and cell["printed"] for row in self.grid.rows for cell in row.cells)


class Section(NamedTuple):
    """What the page shows of one experiment."""

    name: str
    experiment: Experiment
    example: Mapping[str, str] | None
    figures: list[Picture]
    quotes: Mapping[str, Sequence[Quote]]  # by their heading
    tables: list[ShownTable]
    warnings: list[str]


def run(job: Job, template: str, printed: str, published: list[str], comparable: list[str], **context: Any) -> None:
    """Write the page, and remove the final files that the study no longer has. `published` are all that it has.

    `printed` is the CSV text of the papers' figures. `context` goes to the template as it is.
    """
    folder = job.output.page.parent
    remove_dropped(folder, published)
    record_published(folder, published)

    table_paths = [path for path in job.input.files if path.suffix == ".csv"]
    figure_paths = [path for path in job.input.files if path.suffix == ".png"]
    example_paths = [path for path in job.input.files if path.suffix == ".parquet"]
    provenances = [read_metadata(provenance_of(path)) for path in table_paths]
    page = render(
        template,
        tables={path.stem: read_result(path) for path in table_paths},
        figures={path.stem: path.read_bytes() for path in figure_paths},
        examples=_read_examples(example_paths),
        printed=pd.read_csv(io.StringIO(printed)),
        comparable=comparable,
        study=folder.name,
        runs=describe_runs(provenances, folder),
        **context,
    )
    write_text(page, job.output.page)


def render(
    template: str,
    tables: Evidence,
    figures: Mapping[str, bytes],
    examples: Mapping[str, Mapping[str, str]],
    printed: pd.DataFrame,
    comparable: Collection[str],
    next_steps: Sequence[Mapping[str, Any]] = (),
    conditions: Sequence[Sequence[str]] = (),
    **context: Any,
) -> str:
    """Fill the template, with a section for each experiment that has a table to show.

    `figures` are PNGs, and `comparable` are the conditions whose protocol the papers' `printed` values belong to.
    Each of the `next_steps` has a `title`, a `purpose` and `commands`. Each of the `conditions` has a name, stages, a
    prompt, a protocol and a site.
    """
    sections = []
    for name, experiment in EXPERIMENTS.items():
        shown_tables = []
        warnings = []
        for declared in experiment.tables:
            table = tables.get(declared.table)
            if table is not None and has_measures(declared, table):
                shown_tables.append(ShownTable(declared, lay_out(declared, table, printed, comparable)))
                warnings += declared.warnings(table)
        if shown_tables:
            pictures = _embed_figures(experiment, figures)
            distinct_warnings = list(dict.fromkeys(warnings))
            quotes = experiment.quotes(tables)
            example = examples.get(name)
            sections.append(Section(name, experiment, example, pictures, quotes, shown_tables, distinct_warnings))

    page = _make_environment().from_string(template)
    return page.render(
        findings=list_findings(tables),
        lead=_take_lead_figure(sections),
        claims=list_verdicts(tables["claims"]) if "claims" in tables else [],
        sections=sections,
        next_steps=next_steps,
        conditions=conditions,
        **context,
    )


def _make_environment() -> Environment:
    """Set up Jinja. It escapes every value, so that users' text stays text."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["model_spans"] = _count_columns_by_model
    environment.filters["heading"] = heading
    environment.filters["split_at_intervals"] = INTERVAL.split
    environment.tests["number"] = pd.notna
    return environment


def _count_columns_by_model(columns: Iterable[Heading]) -> list[tuple[str, int]]:
    models = [model for model, *_ in columns]
    return [(model, len(list(repeats))) for model, repeats in groupby(models)]


def _take_lead_figure(sections: Iterable[Section]) -> Picture | None:
    """Return the first figure, to open the page with. It leaves its section, unless it is the only one there."""
    for section in sections:
        if len(section.figures) > 1:
            return section.figures.pop(0)
        if section.figures:
            return section.figures[0]
    return None


def _read_examples(paths: Iterable[Path]) -> dict[str, dict[str, str]]:
    """Return each experiment's example, with the `run` that it is from. A file has one row, or none."""
    examples = {}
    for path in paths:
        provenance = read_metadata(path)
        labels = [provenance[key] for key in LABELS if key in provenance]
        run = ", ".join(label for label in labels if label != "main")
        for example in read_frame(path).assign(run=run).to_dict("records"):
            examples[path.stem] = example
    return examples


def _embed_figures(experiment: Experiment, figures: Mapping[str, bytes]) -> list[Picture]:
    """Return those of the experiment's figures that were drawn."""
    pictures = []
    for name, drawing in experiment.figures.items():
        if name not in figures:
            continue
        image = Image.open(io.BytesIO(figures[name]))
        dots_per_inch, _ = image.info["dpi"]
        width = round(image.width / dots_per_inch * PIXELS_PER_INCH)
        pictures.append(Picture(name, drawing.caption, width, data=base64.b64encode(figures[name]).decode()))
    return pictures
