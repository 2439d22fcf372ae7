"""Reads and splits a corpus."""

from pathlib import Path

from pronounlab.artifacts import read_metadata
from pronounlab.jobs.runner import Job, run
from pronounlab.language.corpora import describe_leaks, read_corpus, split_corpus
from pronounlab.progress import note
from pronounlab.settings.base import Split


def main(
    job: Job, corpus: str, source: Path, split: Split, seed: int, sentences: Path, origin: Path | None = None
) -> None:
    if origin:
        job.provenance["origin"] = read_metadata(origin)
    divided = split_corpus(read_corpus(source), split.validation, split.test, seed, corpus)
    if warning := describe_leaks(divided, corpus):
        note(warning)
    job.write(divided, sentences)


if __name__ == "__main__":
    run(main)
