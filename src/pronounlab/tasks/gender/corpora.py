"""A corpus's splits."""

from collections import defaultdict

import numpy as np
import pandas as pd

from pronounlab.errors import InputError, listing
from pronounlab.methods.sampling import generator
from pronounlab.tasks.gender.labels import SPLITS, labels_of
from pronounlab.tasks.gender.lexicon import Lexicon
from pronounlab.tasks.gender.versions import find_versions, normalise


def number_groups(corpus: pd.DataFrame) -> np.ndarray:
    return pd.factorize(corpus.group)[0] if "group" in corpus else find_versions(corpus)


def split_corpus(corpus: pd.DataFrame, validation: float, test: float, seed: int, name: str) -> pd.DataFrame:
    """Add `group` and `split` where they are missing. The versions of one sentence share both."""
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
    return corpus.filter(["sentence", "gender", "group", "split", "place"])


def describe_leaks(corpus: pd.DataFrame, name: object) -> str | None:
    """A warning of the sentences that stand in more than one split, and so flatter the test."""
    sides: dict[str, dict[str, str]] = defaultdict(dict)
    for sentence, split, place in zip(corpus.sentence, corpus.split, corpus.place, strict=True):
        sides[normalise(sentence)].setdefault(split, f"{split} ({place})")
    problems = [
        f"one sentence stands in {' and '.join(own.values())}. Keep it in one split."
        for own in sides.values()
        if len(own) > 1
    ]
    return f"Warning: {listing(name, problems)}" if problems else None


def find_warnings(corpus: pd.DataFrame, lexicon: Lexicon, name: object) -> list[str]:
    """Of a corpus that has been split."""
    warnings = [describe_leaks(corpus, name)]
    found = {label for sentence in corpus.sentence[:: 1 + len(corpus) // 2000] for label in lexicon.count(sentence)}
    if lacking := [label for label in labels_of(corpus.gender) if label not in found]:
        warnings.append(
            f"Warning: {name}: no term of the lexicon for {' or '.join(lacking)} matches a sentence, so those term "
            "ratios will say nothing. Give `neurons.lexicon` in the corpus's language."
        )
    if corpus.groupby("group").gender.nunique().max() < 2:
        warnings.append(
            f"Warning: {name}: no versions of one sentence were found, which takes English. If it has them, add a "
            "column `group`, or they will fall into different splits."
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
