"""The job that joins the models' parts of some tables, and lays them out as LaTeX and as figures."""

import io
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from pronounlab.experiments.declaration import find_experiment
from pronounlab.experiments.job import Job
from pronounlab.experiments.style import DPI, STYLE, settle_layout
from pronounlab.files.artifacts import read_metadata, replacing, write_text
from pronounlab.files.tables import join_parts, read_result, write_result
from pronounlab.report.latex import to_latex


def run(job: Job, experiment: str, words: dict[str, dict[str, str]]) -> None:
    """Write an experiment's tables, LaTeX and figures. `words` gives LaTeX further wordings for some columns."""
    declared = find_experiment(experiment)

    tables = {}
    for path in job.output.tables:
        parts = getattr(job.input, path.stem)
        joined = join_parts(parts)
        provenance = job.stamp() | {"parts": [read_metadata(part) for part in parts]}
        write_result(joined, path, provenance)
        # LaTeX and figures are made from the table as it was published, with its rounding.
        tables[path.stem] = read_result(path)

    for path in job.output.latex:
        write_text(to_latex(declared.layouts[path.stem], tables[path.stem], words), path)

    with matplotlib.rc_context(STYLE):
        # A figure is drawn once, and saved in each of its formats.
        for name, paths in groupby(job.output.figures, key=attrgetter("stem")):
            draw = resolve_name(f"pronounlab.experiments.{experiment}.figures:{name}")
            drawn_tables = [tables[table] for table in declared.figures[name].tables]
            figure = draw(*drawn_tables)
            settle_layout(figure)
            for path in paths:
                with replacing(path) as scratch:
                    save_figure(figure, scratch)


def save_figure(figure: Figure, path: Path) -> None:
    """Save a figure in the format of the path's suffix. A PNG gets 256 colours, which take a third of the bytes."""
    if path.suffix != ".png":
        figure.savefig(path)
        return
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png", dpi=DPI, pil_kwargs={"compress_level": 0})
    with_palette = Image.open(full_colour).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    with_palette.save(path, dpi=(DPI, DPI), optimize=True)
