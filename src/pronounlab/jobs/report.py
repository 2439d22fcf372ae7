"""Writes the study's page."""

from pathlib import Path

import pandas as pd

from pronounlab.artifacts import read_metadata, write_text
from pronounlab.jobs.runner import run
from pronounlab.report.page import render
from pronounlab.report.provenance import describe_runs
from pronounlab.report.tables import read_csv


def main(
    template: Path,
    printed: Path,
    tables: list[str],
    comparable: list[str],
    seeds: dict[str, int],
    departures: list[tuple[str, str, str, str]],
    page: Path,
) -> None:
    """`tables` are all that the study has. Those of a part that was not asked for count if they exist."""
    folder = page.parent
    found = [name for name in tables if (folder / "tables" / f"{name}.csv").exists()]
    records = [read_metadata(folder / "provenance" / f"{name}.json") for name in found]
    text = render(
        template,
        {name: read_csv(folder / "tables" / f"{name}.csv") for name in found},
        {path.stem: path.read_bytes() for path in folder.glob("figures/*.png")},
        pd.read_csv(printed),
        comparable,
        study=folder.name,
        runs=describe_runs(records, folder),
        seeds=seeds,
        departures=departures,
    )
    write_text(text, page)


if __name__ == "__main__":
    run(main)
