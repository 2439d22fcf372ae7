"""Splitting a corpus."""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata
from pronounlab.progress import note
from pronounlab.settings import Split
from pronounlab.tasks.gender.corpora import describe_left_out, split_corpus


def run(job: Job, corpus: pd.DataFrame, split: Split, seed: int) -> None:
    if origin := vars(job.input).get("origin"):
        job.provenance["origin"] = read_metadata(origin)
    divided = split_corpus(corpus, split.validation, split.test, seed, job.wildcards["corpus"])
    warning = describe_left_out(divided, job.wildcards["corpus"])
    if warning:
        note(warning)
    job.write(sentences=divided)
