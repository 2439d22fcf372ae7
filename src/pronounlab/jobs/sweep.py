"""Rewrites the test sentences under each setting of the thresholds."""

from pathlib import Path

from pronounlab.artifacts import read_arrays, read_frame
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_rewrite_prompt
from pronounlab.neurons.rewriting import sample_tests
from pronounlab.neurons.sweep import sweep_thresholds
from pronounlab.settings.base import Precision
from pronounlab.settings.rewriting import Rewriting
from pronounlab.settings.selection import Exclusivity


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    sentences: Path,
    statistics: Path,
    exclusivity: Exclusivity,
    rewriting: Rewriting,
    target: str,
    factors: list[float],
    seed: int,
    rewrites: Path,
) -> None:
    model, tests = load(job, checkpoint, precision), sample_tests(read_frame(sentences), rewriting.rows, seed)
    asking, sums = read_rewrite_prompt(prompt), read_arrays(statistics)
    job.write(sweep_thresholds(model, asking, tests, sums, exclusivity, rewriting, target, factors), rewrites)


if __name__ == "__main__":
    run(main)
