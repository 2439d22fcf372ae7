"""Corpora of labelled sentences, and their splits."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from pronounlab.errors import InputError, refuse
from pronounlab.language.genders import GENDERS, HEADERS, read_genders
from pronounlab.language.reading import SENTENCE, find_empty, read_table, recode
from pronounlab.language.sampling import generator

SPLITS = {"train": ("training",), "validation": ("valid", "val", "dev"), "test": ("testing",)}
SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".xlsx")

# Words that change with the gender of a sentence's subject, whatever the sentence is about.
AGREEING = frozenset(
    """he him his himself she her hers herself they them their theirs themself themselves
    a an is are was were has have does do s re ve isn aren wasn weren hasn haven doesn don""".split()  # noqa: SIM905
)


def read_corpus(path: Path) -> pd.DataFrame:
    """`sentence, gender`, and `split` and `group` where the file or folder has them."""
    corpus = _read_folder(path) if path.is_dir() else _read_file(path)
    refuse(path, [f"no {gender} sentence. Add some." for gender in GENDERS if gender not in set(corpus.gender)])
    return corpus.reset_index(drop=True)


def split_corpus(corpus: pd.DataFrame, validation: float, test: float, seed: int, name: str) -> pd.DataFrame:
    """Add `group` and `split` where they are missing. The versions of one sentence share both."""
    corpus = corpus.assign(group=pd.factorize(corpus.group)[0] if "group" in corpus else find_versions(corpus))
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
    return corpus[["sentence", "gender", "group", "split"]]


def find_versions(corpus: pd.DataFrame) -> np.ndarray:
    """Group numbers for sentences that differ only in pronouns, agreement and one role noun."""
    groups = DisjointSet(range(len(corpus)))
    frames: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, sentence in enumerate(corpus.sentence):
        words = re.findall(r"[^\W_]+", sentence.casefold())
        stems = [re.sub(r"(?<=..)(ie|e|y)?s?$", "", word) for word in words if word not in AGREEING]
        frames[tuple(stems)].append(row)
        for start in range(len(stems)):
            for length in (1, 2):  # a neutral noun is often two words
                if len(stems) - length >= 3 and start + length <= len(stems):
                    frames[(*stems[:start], "", *stems[start + length :])].append(row)
    genders = corpus.gender.to_numpy()
    for frame, rows in frames.items():
        # A frame that one label fills in several ways is a template for many sentences, not one sentence.
        if "" not in frame or len(set(genders[rows])) == len(set(rows)):
            for row in rows[1:]:
                groups.merge(rows[0], row)
    return pd.factorize(np.array([groups[row] for row in range(len(corpus))]))[0]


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


def _read_file(path: Path) -> pd.DataFrame:
    frame = read_table(path, {"sentence": SENTENCE, "gender": HEADERS}, {"split": (), "group": ()})
    problems = find_empty(frame, [column for column in ("sentence", "group") if column in frame])
    frame["gender"] = read_genders(frame.gender, problems)
    if "split" in frame:
        frame["split"] = recode(frame.split, SPLITS, "split", problems)
    refuse(path, problems)
    return frame.filter(["sentence", "gender", "split", "group"])


def corpus_files(folder: Path) -> dict[Path, str | None]:
    """The tables that make up a corpus in a folder, each with the split that its path names."""
    spellings = {spelling: split for split, others in SPLITS.items() for spelling in (split, *others)}
    tables = [
        path
        for suffix in SUFFIXES
        for path in sorted(folder.rglob(f"*{suffix}"))
        if not any(part.startswith((".", "~")) for part in path.relative_to(folder).parts)
    ]
    if not tables:
        raise InputError(f"{folder}: holds no table ({', '.join(SUFFIXES)}). Name the corpus's file or folder.")
    # A repository may hold the same tables in several formats.
    chosen = [path for path in tables if path.suffix == tables[0].suffix]
    if others := [path.name for path in tables if path.stem not in {path.stem for path in chosen}]:
        raise InputError(
            f"{folder}: is {others[0]} more of the corpus, or a copy of {chosen[0].name}? "
            "Save all its files in one format, or name one file."
        )
    words = {path: re.findall("[a-z]+", str(path.relative_to(folder)).lower()) for path in chosen}
    return {path: next((spellings[w] for w in reversed(words[path]) if w in spellings), None) for path in chosen}


def _read_folder(folder: Path) -> pd.DataFrame:
    files = corpus_files(folder)
    frames = list(map(_read_file, files))
    if len(set(files.values())) > 1:  # a lone train.csv is a corpus that nobody has split
        for frame, split in zip(frames, files.values(), strict=True):
            if split and "split" not in frame:
                frame["split"] = split
    corpus = pd.concat(frames)
    for column in corpus.columns[corpus.isna().any()]:
        lacking = ", ".join(path.name for path, frame in zip(files, frames, strict=True) if column not in frame)
        raise InputError(
            f"{folder}: some files give a {column}, but {lacking} does not. "
            "Put only the corpus's own files in a folder, or name one file."
        )
    return corpus
