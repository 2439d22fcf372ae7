"""Counts the gendered terms in the sweep's rewrites."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.runner import Job, run
from pronounlab.language.lexicon import read_lexicon
from pronounlab.neurons.ratios import compare_sweep


def main(job: Job, swept: Path, unmasked: Path, lexicon: Path, seed: int, table: Path) -> None:
    job.write(
        compare_sweep(read_frame(swept), read_frame(unmasked), read_lexicon(lexicon), seed), table, method="exclusivity"
    )


if __name__ == "__main__":
    run(main)
