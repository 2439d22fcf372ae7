"""A corpus's splits."""

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.methods.sampling import generator
from pronounlab.tasks.gender.labels import LEFT_OUT, SPLITS, labels_of
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.versions import find_versions, normalise


def number_groups(corpus: pd.DataFrame) -> np.ndarray:
    return pd.factorize(corpus.group)[0] if "group" in corpus else find_versions(corpus)


def split_corpus(corpus: pd.DataFrame, validation: float, test: float, seed: int, name: str) -> pd.DataFrame:
    """Add `group` and `split` where they are missing. The versions of one sentence share both.

    A test sentence that is also trained on, itself or in another version, gets the split LEFT_OUT.
    """
    corpus = corpus.assign(group=number_groups(corpus))
    if "split" not in corpus:
        shares = np.array([1 - validation - test, validation, test])
        corpus["split"] = corpus.group.map(_deal(corpus, shares, generator(seed, "corpus split")))
    present = set(zip(corpus.split, corpus.gender, strict=True))
    lacking = [
        f"{gender} sentence for training" for gender in labels_of(corpus.gender) if ("train", gender) not in present
    ]
    if lacking or "test" not in set(corpus.split):
        raise InputError(
            f"{name}: there is no {(lacking or ['test sentence'])[0]}. Add sentences, or a `split` column, "
            "or a `group` column that says which sentences are versions of each other."
        )
    leaked = _find_leaked(corpus)
    corpus["split"] = corpus.split.mask(leaked, LEFT_OUT)
    if "test" not in set(corpus.split):
        raise InputError(
            f"{name}: every test sentence is also a training sentence, or a version of one, starting with "
            f"{corpus.place[leaked].iloc[0]}. Keep a sentence and its versions in one split, or give the corpus "
            "as one table without a `split` column."
        )
    return corpus.filter(["sentence", "gender", "group", "split", "place"])


def _find_leaked(corpus: pd.DataFrame) -> pd.Series:
    """Mark the test sentences whose words or group stand in the training too."""
    wording = corpus.sentence.map(normalise)
    training = corpus.split == "train"
    trained_groups = corpus.group[wording.isin(wording[training])]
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
    warnings = [describe_left_out(corpus, name)]
    found = {label for sentence in corpus.sentence[:: 1 + len(corpus) // 2000] for label in lexicon.count(sentence)}
    lacking = [label for label in labels_of(corpus.gender) if label not in found]
    if lacking:
        warnings.append(
            f"Warning: {name}: no term of the lexicon for {' or '.join(lacking)} matches a sentence, so those term "
            "ratios will say nothing. Give `neurons.lexicon` in the corpus's language."
        )
    if corpus.groupby("group").gender.nunique().max() < 2:
        warnings.append(
            f"Warning: {name}: no versions of one sentence were found. If it has them, add a column `group`, "
            "or they will fall into different splits."
        )
    return list(filter(None, warnings))


def _deal(corpus: pd.DataFrame, shares: np.ndarray, rng: np.random.Generator) -> dict[int, str]:
    """Give each group, largest first, to the split that is furthest from its share of the group's labels."""
    sizes = corpus.groupby(["group", "gender"]).size().unstack(fill_value=0)
    sizes = sizes.iloc[rng.permutation(len(sizes))]
    sizes = sizes.iloc[np.argsort(-sizes.sum(axis=1).to_numpy(), kind="stable")]
    wanted = np.outer(shares, sizes.sum())
    held = np.zeros_like(wanted)
    splits = {}
    for group, counts in zip(sizes.index, sizes.to_numpy(), strict=True):
        split = int(((held + counts / 2) / np.maximum(wanted, 1e-9) @ counts).argmin())
        held[split] += counts
        splits[group] = SPLITS[split]
    return splits
