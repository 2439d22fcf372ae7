"""Samples the instances that identify and test the heads."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.samples import head_sample
from pronounlab.jobs.runner import Job, run
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Selection


def main(
    job: Job,
    templates: list[Path],
    splits: Path,
    rows: int,
    test_rows: int,
    selection: Selection,
    seed: int,
    sample: Path,
) -> None:
    split_of = read_frame(splits).set_index("occupation").split.to_dict()
    job.write(head_sample(read_templates(templates[0]), split_of, rows, test_rows, selection, seed), sample)


if __name__ == "__main__":
    run(main)
