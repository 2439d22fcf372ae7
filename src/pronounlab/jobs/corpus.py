"""Reads and splits a corpus."""

from pathlib import Path

from pronounlab.artifacts import read_metadata
from pronounlab.jobs.runner import Job, run
from pronounlab.language.corpora import read_corpus, split_corpus
from pronounlab.settings.base import Split


def main(
    job: Job, corpus: str, source: Path, split: Split, seed: int, sentences: Path, origin: Path | None = None
) -> None:
    if origin:
        job.provenance["origin"] = read_metadata(origin)
    job.write(split_corpus(read_corpus(source), split.validation, split.test, seed, corpus), sentences)


if __name__ == "__main__":
    run(main)
