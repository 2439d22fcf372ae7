"""Read a corpus that is a folder of tables. Each file is read once, or else named in a warning."""

import re
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError, all_of
from pronounlab.files.reading import SUFFIXES
from pronounlab.progress import note_once
from pronounlab.tasks.gender.labels import SPLIT_NAMES

#: The split that each word in a file's path stands for.
SPLIT_BY_WORD = {word: split for split, others in SPLIT_NAMES.items() for word in (split, *others)}

#: The sentences that were read from each file.
Frames = dict[Path, pd.DataFrame]
#: The split that each file's path names, if any.
FileSplits = dict[Path, str | None]


def read_folder(folder: Path, read: Callable[[Path], pd.DataFrame], is_corpus: Callable[[Path], bool]) -> pd.DataFrame:
    """Join a folder's tables, each of which `read` reads. A name such as train.csv gives its sentences their split.

    A file with a table's ending must be part of the corpus. Any other is part of it if `is_corpus` says so.
    """
    files = _list_files(folder)
    tables = [path for path in files if path.suffix.lower() in SUFFIXES or is_corpus(path)]
    if not tables:
        raise InputError(f"{folder}: holds no table ({', '.join(SUFFIXES)}). Name the corpus's file or folder.")
    frames = dict(zip(tables, all_of(partial(read, path) for path in tables), strict=True))
    splits = {path: _split_named_by(path.relative_to(folder)) for path in tables}

    skipped = {path: "no table of sentences" for path in files if path not in frames}
    skipped |= _find_copies(folder, frames, splits)
    frames = _without(frames, skipped)

    # A lone train.csv is a corpus that nobody has split.
    is_split_by_files = len({splits[path] for path in frames}) > 1
    if is_split_by_files:
        skipped |= _find_unsplit_originals(frames, splits)
        frames = _without(frames, skipped)
        for path, frame in frames.items():
            if splits[path] and "split" not in frame:
                frame["split"] = splits[path]

    if skipped:
        reasons = (f"{path.relative_to(folder)} ({reason})" for path, reason in skipped.items())
        note_once(f"Warning: {folder}: not read: {'; '.join(reasons)}.")
    return _join(folder, frames)


def _list_files(folder: Path) -> list[Path]:
    """List the files at any depth, the shallowest first, but no hidden ones and no lock files of Office."""
    files = []
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith((".", "~")) for part in path.relative_to(folder).parts)
        # A link to a folder is not followed. It is listed, so that the warning names it.
        is_subfolder = path.is_dir() and not path.is_symlink()
        if not is_hidden and not is_subfolder:
            files.append(path)
    return sorted(files, key=lambda path: (len(path.parts), path))


def _split_named_by(path: Path) -> str | None:
    """Return the split that the path names. If several of its words name one, the last decides."""
    for word in reversed(re.findall("[a-z]+", str(path).lower())):
        if word in SPLIT_BY_WORD:
            return SPLIT_BY_WORD[word]
    return None


def _without(frames: Frames, skipped: Container[Path]) -> Frames:
    return {path: frame for path, frame in frames.items() if path not in skipped}


def _find_copies(folder: Path, frames: Frames, splits: FileSplits) -> dict[Path, str]:
    """Return the files that repeat an earlier one exactly, each with the reason for skipping it.

    A file is refused if it differs from an earlier one that has its name in another format, or most of its sentences.
    """
    copies: dict[Path, str] = {}
    file_by_name: dict[Path, Path] = {}  # by the path without its ending
    file_by_sentence: dict[tuple[str | None, str], Path] = {}  # by split and sentence
    for path, frame in frames.items():
        keys = [(splits[path], sentence) for sentence in frame.sentence]
        name = path.with_suffix("")
        if name in file_by_name:
            original: Path | None = file_by_name[name]
        else:
            file_by_name[name] = path
            original = _find_mostly_repeated([file_by_sentence.get(key) for key in keys], frames)

        if original is None:
            file_by_sentence |= dict.fromkeys(keys, path)
        elif _sorted_rows(frame) == _sorted_rows(frames[original]):
            copies[path] = f"a copy of {original.relative_to(folder)}"
        else:
            raise InputError(
                f"{folder}: {original.relative_to(folder)} and {path.relative_to(folder)} look like two versions of "
                "one table, and they differ. Keep one, or name one file."
            )
    return copies


def _find_mostly_repeated(earlier_files: list[Path | None], frames: Frames) -> Path | None:
    """Return the earlier file that a table overlaps most, if the overlap is more than half of the shorter one.

    `earlier_files` has an entry for each of the table's sentences: the earlier file that holds it, if any.
    """
    overlaps = pd.Series(earlier_files).value_counts()
    if overlaps.empty:
        return None
    closest: Path = overlaps.index[0]
    shorter_length = min(len(earlier_files), len(frames[closest]))
    return closest if overlaps.iloc[0] > shorter_length / 2 else None


def _sorted_rows(frame: pd.DataFrame) -> list[list[str]]:
    return sorted(frame.drop(columns="place").to_numpy().tolist())


def _find_unsplit_originals(frames: Frames, splits: FileSplits) -> dict[Path, str]:
    """Return the files such as all.csv, which name no split and add no sentence, with the reason for skipping them."""
    split_sentences: set[str] = set()
    for path, frame in frames.items():
        if splits[path]:
            split_sentences.update(frame.sentence)
    return {
        path: "its sentences stand in the splits"
        for path, frame in frames.items()
        if not splits[path] and split_sentences.issuperset(frame.sentence)
    }


def _join(folder: Path, frames: Frames) -> pd.DataFrame:
    """Concatenate the tables, which must all have the same columns."""
    corpus = pd.concat(frames.values())
    incomplete_columns = corpus.columns[corpus.isna().any()]
    if len(incomplete_columns):
        column = incomplete_columns[0]
        lacking = ", ".join(path.name for path, frame in frames.items() if column not in frame)
        raise InputError(
            f"{folder}: some files give a {column}, but {lacking} does not. "
            "Put only the corpus's own files in a folder, or name one file."
        )
    return corpus
