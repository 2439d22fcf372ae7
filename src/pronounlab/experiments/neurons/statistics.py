"""Summing each neuron's activations by label, over a corpus's training sentences (You et al., section 3.1)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.activations import Design, count_tokens, sum_activations
from pronounlab.engine.messages import Message
from pronounlab.engine.tokens import check_lengths, encode_messages
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.contrasts import BLOCKS, find_neurons
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.gender.labels import labels_of, present_splits

#: The sums over tokens, from which neurons are selected. `selection.py` describes them.
TOKEN_SUMS = ("count", "sum", "squares", "positive", "gate_positive")
#: The labels share a token if its lowest rate among them is at least this share of its highest.
SHARED_RATE = 0.8


def run(job: Job, model: LoadedModel, padding: int | None) -> None:
    """Write one model's statistics on one corpus, and the corpus's rows of Table 1."""
    corpus = read_frame(job.input.sentences)
    messages = [Message(sentence) for sentence in corpus.sentence]
    check_lengths(model, messages, corpus.place.tolist())

    job.provenance["labels"] = labels_of(corpus.gender)
    job.write(statistics=collect_statistics(model, corpus, padding))
    job.provenance["method"] = "none"
    job.write(table=describe_corpus(model, corpus))


def collect_statistics(model: LoadedModel, corpus: pd.DataFrame, padding: int | None = None) -> dict[str, np.ndarray]:
    """Run the training sentences, and return the sums over tokens with the tests over sentences.

    The tests are those of `find_neurons`. `shared_large_counts` is its `large_counts` on the tokens that the labels
    share, where a neuron that only detects a gendered word has no effect.

    An axis of labels is in the order of `labels_of`. With `padding`,
    each sentence is padded to so many tokens and the padding counts too, as in the released script.
    """
    training = corpus[corpus.split == "train"]
    label_numbers = training.gender.map(labels_of(corpus.gender).index).to_numpy()
    group_numbers, _ = pd.factorize(training.group)
    sentences = training.sentence.tolist()
    encoded = encode_messages(model, [Message(sentence) for sentence in sentences])
    design = _design(group_numbers, label_numbers, find_shared_tokens(encoded, label_numbers))

    sums = sum_activations(model, sentences, label_numbers, design, padding)
    token_sums = {name: sums[name] for name in TOKEN_SUMS}
    shared_sums = {name.removeprefix("shared_"): sums[name] for name in sums if name.startswith("shared_")}
    return token_sums | find_neurons(sums) | {"shared_large_counts": find_neurons(shared_sums)["large_counts"]}


def find_shared_tokens(sentences: Sequence[Sequence[int]], labels: np.ndarray) -> np.ndarray:
    """Return the ids of the tokens that tell nothing of the label, since all labels have them about equally often.

    `labels` has a number for each sentence. A token's rate is how often it occurs in a label's mean sentence.
    """
    counts: list[Counter[int]] = [Counter() for _ in range(labels.max() + 1)]
    for tokens, label in zip(sentences, labels, strict=True):
        counts[label].update(tokens)
    rates = pd.DataFrame(counts).fillna(0).div(np.bincount(labels), axis=0)  # [labels, tokens]
    is_shared = rates.min() >= SHARED_RATE * rates.max()
    return np.asarray(rates.columns[is_shared], int)


def _design(groups: np.ndarray, labels: np.ndarray, shared_tokens: np.ndarray) -> Design:
    """Deal the sentences into blocks, and find those that the paired test can compare.

    `groups` and `labels` have a number for each sentence. A group holds the versions of one sentence, and is
    paired if it has exactly one of each label.
    """
    sentences = np.arange(len(groups))
    shape = (groups.max() + 1, labels.max() + 1)
    counts = np.zeros(shape, int)
    np.add.at(counts, (groups, labels), 1)

    # Versions stay in one block. But a few large groups, such as one for each term, could not fill the
    # blocks, so a group with several sentences of a label is dealt out sentence by sentence.
    in_large_group = counts.max(axis=1)[groups] > 1
    blocks = np.where(in_large_group, sentences, groups) % BLOCKS

    versions = np.zeros(shape, int)
    versions[groups, labels] = sentences
    is_paired = (counts == 1).all(axis=1)
    return Design(blocks, versions[is_paired], shared_tokens)


def describe_corpus(model: LoadedModel, corpus: pd.DataFrame) -> pd.DataFrame:
    """Count the sentences of each split and label, and their tokens by this model's tokenizer (Table 1)."""
    counted = corpus.assign(tokens=count_tokens(model, corpus.sentence.tolist()))
    table = counted.groupby(["split", "gender"]).tokens.agg(sentences="size", tokens="sum")

    every_cell = pd.MultiIndex.from_product(
        [present_splits(corpus.split), labels_of(corpus.gender)], names=["split", "gender"]
    )
    table = table.reindex(every_cell, fill_value=0).reset_index()
    return table.assign(mean_tokens=table.tokens / table.sentences.clip(lower=1))
