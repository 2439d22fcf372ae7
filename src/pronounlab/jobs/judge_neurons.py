"""Judges the neuron paper's claims for one model and corpus."""

from pathlib import Path

from pronounlab.artifacts import read_frame, read_metadata
from pronounlab.claims.neurons import judge_neurons
from pronounlab.claims.verdicts import tabulate
from pronounlab.jobs.runner import Job, run


def main(job: Job, tallies: list[Path], selection: list[Path], seed: int, claims: Path, tests: Path) -> None:
    """`selection` has the counts and the layer groups of `exclusivity`, if that ran."""
    by_method = {read_metadata(path)["method"]: read_frame(path) for path in tallies}
    counts, groups = map(read_frame, selection) if selection else (None, None)
    for frame, path in zip(tabulate(judge_neurons(by_method, counts, groups, seed)), (claims, tests), strict=True):
        job.write(frame, path)


if __name__ == "__main__":
    run(main)
