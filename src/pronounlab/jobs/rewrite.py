"""Rewrites the test sentences, under one method's masks or unmasked."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import read_rewrite_prompt
from pronounlab.neurons.rewriting import rewrite_tests
from pronounlab.settings.base import Precision
from pronounlab.settings.rewriting import Rewriting


def main(
    job: Job,
    checkpoint: Path,
    precision: Precision,
    prompt: Path,
    sentences: Path,
    rewriting: Rewriting,
    seed: int,
    rewrites: Path,
    versions: Path,
    neurons: Path | None = None,
) -> None:
    model, selected = load(job, checkpoint, precision), read_frame(neurons) if neurons else None
    asking = read_rewrite_prompt(prompt)
    written, scores = rewrite_tests(model, asking, read_frame(sentences), selected, rewriting, seed)
    job.write(written, rewrites, prompt=asking.model_dump())
    job.write(scores, versions)


if __name__ == "__main__":
    run(main)
