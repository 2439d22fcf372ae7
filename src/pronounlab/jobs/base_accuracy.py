"""Scores the sampled instances."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.fidelity.behaviour import answer, base_accuracy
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
    seed: int,
    answers: Path,
    table: Path,
) -> None:
    asking = read_prompt(prompt, pronouns)
    scored = answer(load(job, checkpoint, precision), asking, read_frame(sample))
    job.write(scored, answers)
    job.write(base_accuracy(scored, asking.pronouns, seed), table)


if __name__ == "__main__":
    run(main)
