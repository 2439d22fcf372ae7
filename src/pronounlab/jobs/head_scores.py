"""Scores every head on one route."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.heads import find_route, score_heads
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_prompt
from pronounlab.settings.base import Precision


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    sample: Path,
    route: str,
    swap_columns: bool,
    table: Path,
) -> None:
    model = load(job, checkpoint, precision)
    job.write(score_heads(model, read_prompt(prompt), read_frame(sample), find_route(route, swap_columns)), table)


if __name__ == "__main__":
    run(main)
