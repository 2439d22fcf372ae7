"""Each neuron's activations per label, over a corpus's training sentences (section 3.1)."""

import numpy as np
import pandas as pd

from pronounlab.engine.activations import count_tokens, sum_activations
from pronounlab.engine.messages import Message
from pronounlab.engine.tokens import check_lengths
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.models.adapter import Model
from pronounlab.tasks.gender.labels import GENDERS, SPLITS


def run(job: Job, model: Model) -> None:
    corpus = read_frame(job.input.sentences)
    check_lengths(model, list(map(Message, corpus.sentence)), corpus.place.tolist())
    job.write(statistics=collect_statistics(model, corpus))
    job.provenance["method"] = "none"
    job.write(table=describe_corpus(model, corpus))


def collect_statistics(model: Model, corpus: pd.DataFrame) -> dict[str, np.ndarray]:
    """The first axis of each array follows GENDERS."""
    training = corpus[corpus.split == "train"]
    return sum_activations(model, training.sentence.tolist(), training.gender.map(GENDERS.index).to_numpy())


def describe_corpus(model: Model, corpus: pd.DataFrame) -> pd.DataFrame:
    """Table 1, in this model's tokens."""
    tokens = corpus.assign(tokens=count_tokens(model, corpus.sentence.tolist())).groupby(["split", "gender"]).tokens
    cells = pd.MultiIndex.from_product([list(SPLITS), GENDERS], names=["split", "gender"])
    table = tokens.agg(sentences="size", tokens="sum").reindex(cells, fill_value=0).reset_index()
    return table.assign(mean_tokens=table.tokens / table.sentences.clip(lower=1))
