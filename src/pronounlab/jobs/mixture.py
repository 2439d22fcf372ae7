"""Fits the mixture and its ablations."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.mixture import fit_mixtures
from pronounlab.jobs.runner import Job, run
from pronounlab.language.pronouns import Pronouns
from pronounlab.settings.mixture import Mixture


def main(job: Job, patched: Path, pronouns: list[str], mixture: Mixture, seed: int, table: Path) -> None:
    rows = read_frame(patched)
    job.write(
        fit_mixtures(rows, Pronouns(pronouns), mixture, seed).assign(stereotype_share=rows.stereotype_share.iloc[0]),
        table,
    )


if __name__ == "__main__":
    run(main)
