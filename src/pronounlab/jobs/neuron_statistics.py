"""Sums the neurons' activations over a corpus."""

from pathlib import Path

from pronounlab.artifacts import read_frame
from pronounlab.jobs.loading import load
from pronounlab.jobs.runner import Job, run
from pronounlab.language.prompts import Message
from pronounlab.model.tokens import check_lengths
from pronounlab.neurons.statistics import collect_statistics, describe_corpus
from pronounlab.settings.base import Precision


def main(job: Job, checkpoint: Path, precision: Precision, sentences: Path, statistics: Path, table: Path) -> None:
    model, corpus = load(job, checkpoint, precision), read_frame(sentences)
    check_lengths(model, list(map(Message, corpus.sentence)), corpus.place.tolist())
    job.write(describe_corpus(model, corpus), table, method="none")
    job.write_arrays(collect_statistics(model, corpus), statistics)


if __name__ == "__main__":
    run(main)
