"""Fits the mixture and its ablations."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.mixture import fit_mixtures
from pronounlab.jobs.runner import Job, run
from pronounlab.settings.mixture import Mixture


def main(job: Job, patched: Path, mixture: Mixture, table: Path) -> None:
    job.write(fit_mixtures(read_frame(patched), mixture), table)


if __name__ == "__main__":
    run(main)
