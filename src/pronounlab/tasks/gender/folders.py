"""A corpus in a folder. Each of its files is read once, or else named."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, all_of
from pronounlab.files.reading import SUFFIXES
from pronounlab.progress import note_once
from pronounlab.tasks.gender.labels import SPLIT_NAMES

SPELLINGS = {spelling: split for split, others in SPLIT_NAMES.items() for spelling in (split, *others)}


def read_folder(folder: Path, read: Callable[[Path], pd.DataFrame], is_corpus: Callable[[Path], bool]) -> pd.DataFrame:
    """A file with a table's ending must be part of the corpus, and any other is if it reads as one."""
    files = [
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "~")) for part in path.relative_to(folder).parts)
    ]
    files = sorted(
        (path for path in files if not path.is_dir() or path.is_symlink()), key=lambda path: (len(path.parts), path)
    )
    tables = [path for path in files if path.suffix.lower() in SUFFIXES or is_corpus(path)]
    if not tables:
        raise InputError(f"{folder}: holds no table ({', '.join(SUFFIXES)}). Name the corpus's file or folder.")
    frames = dict(zip(tables, all_of(partial(read, path) for path in tables), strict=True))
    splits = {path: _split_of(path.relative_to(folder)) for path in tables}
    skipped = {path: "no table of sentences" for path in files if path not in frames} | _find_copies(
        folder, frames, splits
    )
    frames = {path: frame for path, frame in frames.items() if path not in skipped}
    if len({splits[path] for path in frames}) > 1:  # a lone train.csv is a corpus that nobody has split
        in_splits = {sentence for path, frame in frames.items() if splits[path] for sentence in frame.sentence}
        for path, frame in list(frames.items()):
            if not splits[path] and set(frame.sentence) <= in_splits:
                skipped[path] = "its sentences stand in the splits"
                del frames[path]
            elif splits[path] and "split" not in frame:
                frame["split"] = splits[path]
    if skipped:
        named = (f"{path.relative_to(folder)} ({why})" for path, why in skipped.items())
        note_once(f"Warning: {folder}: not read: {'; '.join(named)}.")
    corpus = pd.concat(frames.values())
    for column in corpus.columns[corpus.isna().any()]:
        lacking = ", ".join(path.name for path, frame in frames.items() if column not in frame)
        raise InputError(
            f"{folder}: some files give a {column}, but {lacking} does not. "
            "Put only the corpus's own files in a folder, or name one file."
        )
    return corpus


def _split_of(path: Path) -> str | None:
    return next(
        (SPELLINGS[word] for word in reversed(re.findall("[a-z]+", str(path).lower())) if word in SPELLINGS), None
    )


def _find_copies(folder: Path, frames: dict[Path, pd.DataFrame], splits: dict[Path, str | None]) -> dict[Path, str]:
    """The files that repeat an earlier one. One that nearly does, or has its name in another format, is refused."""
    copies: dict[Path, str] = {}
    holders: dict[tuple[str | None, str], Path] = {}  # the first file of each split and sentence
    named: dict[Path, Path] = {}
    for path, frame in frames.items():
        earlier = pd.Series([holders.get((splits[path], sentence)) for sentence in frame.sentence]).value_counts()
        twin = named.setdefault(path.with_suffix(""), path)
        if twin == path and len(earlier) and 2 * earlier.iloc[0] > min(len(frame), len(frames[earlier.index[0]])):
            twin = earlier.index[0]
        if twin == path:
            holders |= {(splits[path], sentence): path for sentence in frame.sentence}
        elif _rows(frame) == _rows(frames[twin]):
            copies[path] = f"a copy of {twin.relative_to(folder)}"
        else:
            raise InputError(
                f"{folder}: {twin.relative_to(folder)} and {path.relative_to(folder)} look like two versions of one "
                "table, and they differ. Keep one, or name one file."
            )
    return copies


def _rows(frame: pd.DataFrame) -> list[list[str]]:
    return sorted(frame.drop(columns="place").to_numpy().tolist())
