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
    pronouns: list[str],
    sample: Path,
    route: str,
    distractors: int,
    swap_columns: bool,
    seed: int,
    table: Path,
    summary: Path,
) -> None:
    model, runs = load(job, checkpoint, precision), find_route(route, swap_columns, distractors)
    scores = score_heads(model, read_prompt(prompt, pronouns), read_frame(sample), runs, seed)
    job.write(scores.heads.assign(distractors=distractors), table)
    job.write(scores.route.assign(distractors=distractors), summary)


if __name__ == "__main__":
    run(main)
