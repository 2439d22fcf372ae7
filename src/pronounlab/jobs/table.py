"""Joins the models' parts of one table."""

from pathlib import Path

from pronounlab.artifacts import read_frame, read_metadata, write_json, write_text
from pronounlab.jobs.runner import Job, run
from pronounlab.report.tables import combine, to_csv


def main(job: Job, parts: list[Path], optional: list[Path], table: Path, provenance: Path) -> None:
    """`optional` are the parts of a table that both studies share. Those not asked for count if they exist."""
    parts = [path for path in optional if path.exists()] or parts
    sources = [read_metadata(path) for path in parts]
    write_text(to_csv(combine(list(map(read_frame, parts)), sources)), table)
    write_json(job.stamp(parts=sources), provenance)


if __name__ == "__main__":
    run(main)
