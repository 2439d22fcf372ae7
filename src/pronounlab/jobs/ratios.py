"""Counts the gendered terms in the rewrites, and judges their quality."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.runner import Job, run
from pronounlab.language.lexicon import read_lexicon
from pronounlab.neurons.quality import compare_quality
from pronounlab.neurons.ratios import compare_ratios, tally


def main(
    job: Job, masked: Path, unmasked: Path, lexicon: Path, seed: int, table: Path, tallies: Path, quality: Path
) -> None:
    given = read_frame(masked), read_frame(unmasked), read_lexicon(lexicon)
    counts = tally(*given)
    job.write(counts, tallies)
    job.write(compare_ratios(counts, seed), table)
    job.write(compare_quality(*given), quality)


if __name__ == "__main__":
    run(main)
