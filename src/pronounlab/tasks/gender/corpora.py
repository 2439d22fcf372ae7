"""Split a corpus for training, validation and the test, so that no test sentence is trained on in any version."""

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.methods.sampling import generator
from pronounlab.tasks.gender.labels import LEFT_OUT, SPLITS, labels_of
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.versions import find_versions, normalise

#: About so many evenly spaced sentences are searched, to tell whether the lexicon fits a corpus.
SENTENCES_SEARCHED = 2000
#: Stands in for the quota of a split whose proportion is 0, so that dividing by it is defined.
SMALLEST_QUOTA = 1e-9


def number_groups(corpus: pd.DataFrame) -> np.ndarray:
    """Give the versions of one sentence the same number. The column `group` decides, or else their wording."""
    if "group" not in corpus:
        return find_versions(corpus)
    numbers, _ = pd.factorize(corpus.group)
    return numbers


def split_corpus(corpus: pd.DataFrame, validation: float, test: float, seed: int, name: str) -> pd.DataFrame:
    """Add the columns `group` and `split` where they are missing. The versions of one sentence have both in common.

    `validation` and `test` are proportions of the sentences. A test sentence that is also trained on, itself or in
    another version, gets the split LEFT_OUT.
    """
    corpus = corpus.assign(group=number_groups(corpus))
    if "split" not in corpus:
        shares = np.array([1 - validation - test, validation, test])
        split_by_group = _deal_groups(corpus, shares, generator(seed, "corpus split"))
        corpus["split"] = corpus.group.map(split_by_group)
    _check_splits(corpus, name)

    leaked = _find_leaked(corpus)
    corpus["split"] = corpus.split.mask(leaked, LEFT_OUT)
    if "test" not in set(corpus.split):
        raise InputError(
            f"{name}: every test sentence is also a training sentence, or a version of one, starting with "
            f"{corpus.place[leaked].iloc[0]}. Keep a sentence and its versions in one split, or give the corpus "
            "as one table without a `split` column."
        )
    return corpus.filter(["sentence", "gender", "group", "split", "place"])


def _deal_groups(corpus: pd.DataFrame, shares: np.ndarray, rng: np.random.Generator) -> dict[int, str]:
    """Give each group, largest first, to the split that is furthest from its share of the group's labels.

    With n[l] sentences of the label l in the group, that is the split s with the least

        sum over l of n[l] * (dealt[s, l] + n[l] / 2) / quota[s, l].
    """
    group_counts = corpus.groupby(["group", "gender"]).size().unstack(fill_value=0)  # [groups, labels]
    # The sort is stable, so groups of equal size stay in their shuffled order.
    group_counts = group_counts.iloc[rng.permutation(len(group_counts))]
    group_sizes = group_counts.sum(axis=1).to_numpy()
    group_counts = group_counts.iloc[np.argsort(-group_sizes, kind="stable")]

    quota = np.maximum(np.outer(shares, group_counts.sum()), SMALLEST_QUOTA)  # [splits, labels]
    dealt = np.zeros_like(quota)
    split_by_group = {}
    for group, counts in zip(group_counts.index, group_counts.to_numpy(), strict=True):
        fullness = (dealt + counts / 2) / quota
        emptiest = int((fullness @ counts).argmin())
        dealt[emptiest] += counts
        split_by_group[group] = SPLITS[emptiest]
    return split_by_group


def _check_splits(corpus: pd.DataFrame, name: str) -> None:
    """Refuse a corpus that has no training sentence of some label, or no test sentence."""
    trained_labels = set(corpus.gender[corpus.split == "train"])
    problems = [f"{label} sentence for training" for label in labels_of(corpus.gender) if label not in trained_labels]
    if "test" not in set(corpus.split):
        problems.append("test sentence")
    if problems:
        raise InputError(
            f"{name}: there is no {problems[0]}. Add sentences, or a `split` column, "
            "or a `group` column that says which sentences are versions of each other."
        )


def _find_leaked(corpus: pd.DataFrame) -> pd.Series:
    """Mark each test sentence whose group has a sentence with the same words as a training sentence."""
    wording = corpus.sentence.map(normalise)
    trained_wordings = wording[corpus.split == "train"]
    trained_groups = corpus.group[wording.isin(trained_wordings)]
    return (corpus.split == "test") & corpus.group.isin(trained_groups)


def describe_left_out(corpus: pd.DataFrame, name: object) -> str | None:
    """Say how many of a split corpus's test sentences are not tested on, if any."""
    places = corpus.place[corpus.split == LEFT_OUT]
    if places.empty:
        return None
    tests = len(places) + (corpus.split == "test").sum()
    return (
        f"Warning: {name}: {len(places):,} of {tests:,} test sentences are left out, because they or their versions "
        f"are training sentences. The first is {places.iloc[0]}."
    )


def find_warnings(corpus: pd.DataFrame, lexicon: Lexicon, name: object) -> list[str]:
    """List what the user should know of a corpus that has been split."""
    warnings = []
    left_out = describe_left_out(corpus, name)
    if left_out:
        warnings.append(left_out)

    step = 1 + len(corpus) // SENTENCES_SEARCHED
    matched_labels = {label for sentence in corpus.sentence[::step] for label in lexicon.count(sentence)}
    unmatched_labels = [label for label in labels_of(corpus.gender) if label not in matched_labels]
    if unmatched_labels:
        warnings.append(
            f"Warning: {name}: no term of the lexicon for {' or '.join(unmatched_labels)} matches a sentence, so those "
            "term ratios will say nothing. Give `neurons.lexicon` in the corpus's language."
        )

    labels_per_group = corpus.groupby("group").gender.nunique()
    if labels_per_group.max() < 2:
        warnings.append(
            f"Warning: {name}: no versions of one sentence were found. If it has them, add a column `group`, "
            "or they will fall into different splits."
        )
    return warnings
