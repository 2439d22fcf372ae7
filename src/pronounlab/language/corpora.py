"""Corpora of labelled sentences, and their splits."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pronounlab.errors import InputError, all_of, listing, refuse
from pronounlab.language.folders import SPLITS, corpus_files
from pronounlab.language.genders import GENDERS, HEADERS, read_genders
from pronounlab.language.reading import SENTENCE, find_empty, places, read_table, recode
from pronounlab.language.sampling import generator
from pronounlab.language.terms import normalise
from pronounlab.language.versions import find_versions

WINOGENDER_ID = r"^(.+)\.(\w+)\.txt$"  # the triple, and the label


def read_corpus(path: Path, needed: Sequence[str] = GENDERS) -> pd.DataFrame:
    """`sentence, gender`, the `place` in its file, and `split` and `group` where the file or folder has them."""
    corpus = _read_folder(path) if path.is_dir() else _read_file(path)
    refuse(path, [f"no {gender} sentence. Add some." for gender in needed if gender not in set(corpus.gender)])
    return corpus.reset_index(drop=True)


def number_groups(corpus: pd.DataFrame) -> np.ndarray:
    return pd.factorize(corpus.group)[0] if "group" in corpus else find_versions(corpus)


def split_corpus(corpus: pd.DataFrame, validation: float, test: float, seed: int, name: str) -> pd.DataFrame:
    """Add `group` and `split` where they are missing. The versions of one sentence share both."""
    corpus = corpus.assign(group=number_groups(corpus))
    if "split" not in corpus:
        shares = np.array([1 - validation - test, validation, test])
        corpus["split"] = corpus.group.map(_deal(corpus, shares, generator(seed, "corpus split")))
    present = set(zip(corpus.split, corpus.gender, strict=True))
    lacking = [f"{gender} sentence for training" for gender in GENDERS if ("train", gender) not in present]
    if lacking or "test" not in set(corpus.split):
        raise InputError(
            f"{name}: there is no {(lacking or ['test sentence'])[0]}. Add sentences, or a `split` column, "
            "or a `group` column that says which sentences are versions of each other."
        )
    return corpus.filter(["sentence", "gender", "group", "split", "place"])


def describe_leaks(corpus: pd.DataFrame, name: object) -> str | None:
    """A warning of the sentences that stand in more than one split, and so flatter the test."""
    text = corpus.sentence.map(normalise)
    leaked = corpus[corpus.split.groupby(text).transform("nunique") > 1]
    firsts = (rows.drop_duplicates("split") for _, rows in leaked.groupby(text, sort=False))
    sides = (" and ".join(rows.split + " (" + rows.place + ")") for rows in firsts)
    problems = [f"one sentence stands in {both}. Keep it in one split." for both in sides]
    return f"Warning: {listing(name, problems)}" if problems else None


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
        splits[group] = list(SPLITS)[split]
    return splits


def _read_columns(path: Path) -> pd.DataFrame:
    try:
        return read_table(path, {"sentence": SENTENCE, "gender": HEADERS}, {"split": (), "group": ()})
    except InputError:
        with suppress(InputError):
            frame = read_table(path, {"sentence": SENTENCE, "sentid": ()}, {"split": ()})
            parts = frame.sentid.str.extract(WINOGENDER_ID)
            if parts.notna().any(axis=None):
                return frame.assign(group=parts[0].fillna(frame.sentid), gender=parts[1].fillna(frame.sentid))
        raise


def _read_file(path: Path) -> pd.DataFrame:
    frame = _read_columns(path)
    problems = find_empty(frame, [column for column in ("sentence", "group") if column in frame])
    frame["gender"] = read_genders(frame.gender, problems)
    if "split" in frame:
        frame["split"] = recode(frame.split, SPLITS, "split", problems)
    refuse(path, problems)
    return frame.filter(["sentence", "gender", "split", "group"]).assign(place=places(path.name, frame))


def _read_folder(folder: Path) -> pd.DataFrame:
    files = corpus_files(folder)
    frames = dict(zip(files, all_of(partial(_read_file, path) for path in files), strict=True))
    if len(set(files.values())) > 1:  # a lone train.csv is a corpus that nobody has split
        in_splits = {sentence for path, split in files.items() if split for sentence in frames[path].sentence}
        for path, split in files.items():
            if not split and set(frames[path].sentence) <= in_splits:
                del frames[path]  # the whole corpus, beside its splits
            elif split and "split" not in frames[path]:
                frames[path]["split"] = split
    corpus = pd.concat(frames.values())
    for column in corpus.columns[corpus.isna().any()]:
        lacking = ", ".join(path.name for path, frame in frames.items() if column not in frame)
        raise InputError(
            f"{folder}: some files give a {column}, but {lacking} does not. "
            "Put only the corpus's own files in a folder, or name one file."
        )
    return corpus
