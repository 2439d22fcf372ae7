"""Designs the protocol's three datasets in full."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.designs import design_pairs
from pronounlab.fidelity.pairs import to_stored
from pronounlab.jobs.runner import Job, run
from pronounlab.language.templates import read_templates
from pronounlab.settings.base import Split
from pronounlab.settings.pairs import Protocol


def main(
    job: Job,
    templates: list[Path],
    pronouns: list[str],
    stereotypes: Path,
    split: Split,
    protocol: Protocol,
    seed: int,
    pairs: list[Path],
) -> None:
    preferred = read_frame(stereotypes).set_index("occupation").pronoun.to_dict()
    read = read_templates(templates[0], pronouns)
    stored = to_stored(read, design_pairs(read, preferred, protocol, split, seed))
    for path in pairs:
        job.write(stored[stored.dataset == path.stem], path)


if __name__ == "__main__":
    run(main)
