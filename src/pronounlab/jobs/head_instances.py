"""Samples the instances that identify and test the heads."""

from pathlib import Path

from pronounlab.fidelity.samples import head_sample
from pronounlab.jobs.runner import Job, run
from pronounlab.language.instances import split_occupations
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Selection, Split


def main(
    job: Job,
    templates: list[Path],
    pronouns: list[str],
    split: Split,
    distractors: int,
    rows: int,
    test_rows: int,
    selection: Selection,
    seed: int,
    sample: Path,
) -> None:
    read = read_templates(templates[0], pronouns)
    splits = split_occupations(read.occupations, split.validation, split.test, seed)
    job.write(head_sample(read, splits, distractors, rows, test_rows, selection, seed), sample)


if __name__ == "__main__":
    run(main)
