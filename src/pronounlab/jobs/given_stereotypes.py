"""Reads the user's stereotypes."""

from pathlib import Path

from pronounlab.jobs.runner import Job, run
from pronounlab.language.stereotypes import read_stereotypes
from pronounlab.language.templates import read_templates


def main(job: Job, given: Path, templates: list[Path], table: Path) -> None:
    job.write(read_stereotypes(given, read_templates(templates[0]).occupations), table)


if __name__ == "__main__":
    run(main)
