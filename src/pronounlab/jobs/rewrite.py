"""Rewrites the test sentences, under one method's masks or unmasked."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.genders import GENDERS
from pronounlab.language.prompts import read_rewrite_prompt
from pronounlab.model.tokens import check_lengths
from pronounlab.neurons.rewriting import rewrite_tests, sample_tests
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
    asking, corpus = read_rewrite_prompt(prompt), read_frame(sentences)
    tests = sample_tests(corpus, rewriting.rows, seed)
    for target in GENDERS:
        messages = [asking.ask(sentence, target) for sentence in tests.sentence]
        check_lengths(model, messages, tests.place.tolist(), rewriting.max_new_tokens)
    written, scores = rewrite_tests(model, asking, corpus, selected, rewriting, seed)
    job.write(written, rewrites, prompt=asking.model_dump())
    job.write(scores, versions)


if __name__ == "__main__":
    run(main)
