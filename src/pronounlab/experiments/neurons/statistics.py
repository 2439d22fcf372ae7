"""Each neuron's activations per label, over a corpus's training sentences (section 3.1)."""

import numpy as np
import pandas as pd

from pronounlab.engine.activations import Design, count_tokens, sum_activations
from pronounlab.engine.messages import Message
from pronounlab.engine.tokens import check_lengths
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.contrasts import BLOCKS, find_neurons
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.gender.labels import labels_of, present_splits

SUMS = ("count", "sum", "squares", "positive", "gate_positive")


def run(job: Job, model: LoadedModel, padding: int | None) -> None:
    corpus = read_frame(job.input.sentences)
    check_lengths(model, list(map(Message, corpus.sentence)), corpus.place.tolist())
    job.provenance["labels"] = labels_of(corpus.gender)
    job.write(statistics=collect_statistics(model, corpus, padding))
    job.provenance["method"] = "none"
    job.write(table=describe_corpus(model, corpus))


def collect_statistics(model: LoadedModel, corpus: pd.DataFrame, padding: int | None = None) -> dict[str, np.ndarray]:
    """The sums over tokens, and the tests over sentences. A label's axis is in the order of `labels_of`."""
    training = corpus[corpus.split == "train"]
    labels = training.gender.map(labels_of(corpus.gender).index).to_numpy()
    design = _design(pd.factorize(training.group)[0], labels)
    sums = sum_activations(model, training.sentence.tolist(), labels, design, padding)
    return {name: sums[name] for name in SUMS} | find_neurons(sums)


def _design(groups: np.ndarray, labels: np.ndarray) -> Design:
    """A group is paired if it has exactly one sentence of each label."""
    counts, places = (np.zeros((groups.max() + 1, labels.max() + 1), int) for _ in range(2))
    np.add.at(counts, (groups, labels), 1)
    places[groups, labels] = np.arange(len(groups))
    # A few large groups, such as one for each term, could not fill the blocks.
    blocks = np.where(counts.max(axis=1)[groups] > 1, np.arange(len(groups)), groups) % BLOCKS
    return Design(blocks, places[(counts == 1).all(axis=1)])


def describe_corpus(model: LoadedModel, corpus: pd.DataFrame) -> pd.DataFrame:
    """Table 1, in this model's tokens."""
    tokens = corpus.assign(tokens=count_tokens(model, corpus.sentence.tolist())).groupby(["split", "gender"]).tokens
    cells = pd.MultiIndex.from_product(
        [present_splits(corpus.split), labels_of(corpus.gender)], names=["split", "gender"]
    )
    table = tokens.agg(sentences="size", tokens="sum").reindex(cells, fill_value=0).reset_index()
    return table.assign(mean_tokens=table.tokens / table.sentences.clip(lower=1))
