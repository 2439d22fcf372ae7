"""Which files of a folder are read. The Snakefile asks too, so this imports no pandas."""

import re
from pathlib import Path

from pronounlab.errors import InputError

TEMPLATE_FILES = ("task.tsv", "context.tsv")
SPLITS = {"train": ("training",), "validation": ("valid", "val", "dev"), "test": ("testing",)}
SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".xlsx")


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
