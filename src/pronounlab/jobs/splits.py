"""Splits the occupations."""

from pathlib import Path

import pandas as pd

from pronounlab.jobs.runner import Job, run
from pronounlab.language.instances import split_occupations
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Split


def main(job: Job, templates: list[Path], split: Split, seed: int, table: Path) -> None:
    splits = split_occupations(read_templates(templates[0]).occupations, split.validation, split.test, seed)
    job.write(pd.DataFrame(splits.items(), columns=["occupation", "split"]), table)


if __name__ == "__main__":
    run(main)
