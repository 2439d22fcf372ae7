"""Which files of a folder are read. The Snakefile asks too, so this imports no pandas."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from pronounlab.errors import InputError

TEMPLATE_TABLES = ("task", "context")
SPLITS = {"train": ("training",), "validation": ("valid", "val", "dev"), "test": ("testing",)}
SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".xlsx")


def template_files(path: Path) -> list[Path]:
    """A folder's two tables, from it or from either. Any other file is a zip or workbook that holds both."""
    if not path.exists():
        raise InputError(f"{path}: No such file or folder. Check the path; it is read from {Path.cwd()}.")
    folder = path.parent if path.stem.lower() in TEMPLATE_TABLES and path.is_file() else path
    if not folder.is_dir():
        return [path]
    return [folder / find_table((file.name for file in folder.iterdir()), name, folder) for name in TEMPLATE_TABLES]


def find_table(files: Iterable[str], name: str, where: Path) -> str:
    found = sorted(file for file in files if PurePath(file).name.lower() in [name + suffix for suffix in SUFFIXES])
    if len(found) != 1:
        held = " and ".join(found) or f"no {name}.tsv"
        raise InputError(f"{where}: holds {held}. It needs exactly one table named {name} ({', '.join(SUFFIXES)}).")
    return found[0]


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
