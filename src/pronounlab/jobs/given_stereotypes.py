"""Reads the user's stereotypes."""

from pathlib import Path

from pronounlab.jobs.runner import Job, run
from pronounlab.language.stereotypes import read_stereotypes
from pronounlab.language.templates import read_templates


def main(job: Job, given: Path, templates: list[Path], pronouns: list[str], table: Path) -> None:
    read = read_templates(templates[0], pronouns)
    job.write(read_stereotypes(given, read.occupations, read.pronouns), table)


if __name__ == "__main__":
    run(main)
