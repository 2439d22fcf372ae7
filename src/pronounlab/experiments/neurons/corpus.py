"""The job that splits a corpus into training, validation and test sentences."""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata
from pronounlab.progress import note
from pronounlab.settings import Split
from pronounlab.tasks.gender.corpora import describe_left_out, split_corpus


def run(job: Job, corpus: pd.DataFrame, split: Split, seed: int) -> None:
    """Write the corpus with each sentence's split, and warn of test sentences that had to be left out."""
    name = job.wildcards["corpus"]
    origin = getattr(job.input, "origin", None)  # of a corpus that was built, or is from the hub
    if origin:
        job.provenance["origin"] = read_metadata(origin)

    sentences = split_corpus(corpus, split.validation, split.test, seed, name)
    warning = describe_left_out(sentences, name)
    if warning:
        note(warning)
    job.write(sentences=sentences)
