"""Counts the gendered terms in the rewrites."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.runner import Job, run
from pronounlab.language.lexicon import read_lexicon
from pronounlab.neurons.ratios import compare_ratios


def main(job: Job, masked: Path, unmasked: Path, lexicon: Path, table: Path) -> None:
    job.write(compare_ratios(read_frame(masked), read_frame(unmasked), read_lexicon(lexicon)), table)


if __name__ == "__main__":
    run(main)
