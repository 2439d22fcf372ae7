"""Builds the diagnostic datasets in full."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.pairs import build_pairs
from pronounlab.jobs.runner import Job, run
from pronounlab.language.templates import read_templates
from pronounlab.settings.pairs import Protocol


def main(
    job: Job,
    templates: list[Path],
    stereotypes: Path,
    splits: Path,
    protocol: Protocol,
    seed: int,
    pairs: list[Path],
) -> None:
    pronouns = read_frame(stereotypes).set_index("occupation").pronoun.to_dict()
    split_of = read_frame(splits).set_index("occupation").split.to_dict()
    built = build_pairs(read_templates(templates[0]), pronouns, split_of, protocol, seed)
    for path in pairs:
        job.write(built[built.dataset == path.stem], path)


if __name__ == "__main__":
    run(main)
