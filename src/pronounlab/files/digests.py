"""Hashes of files' content. A file's times only say when it must be read again."""

import hashlib
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pydantic_core import to_json

from pronounlab.errors import InputError
from pronounlab.files.artifacts import write_text

LARGE = 20_000_000  # bytes, from which a hash is kept on the disk


def cache_folder(name: str) -> Path:
    """Under HF_HOME, which a cluster's nodes share."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "pronounlab", name)


def digest_file(path: Path) -> str:
    # No copy or archive can set a file's ctime.
    state = path.stat()
    return _digest(path.resolve(), state.st_size, state.st_ino, state.st_mtime_ns, state.st_ctime_ns)


def digest_value(value: object) -> str:
    return hashlib.sha256(to_json(value, fallback=_plain)).hexdigest()[:16]


def _digest(path: Path, size: int, *state: int) -> str:
    kept = cache_folder("digests") / digest_value([path, size, state]) if size >= LARGE else None
    if kept and kept.exists():
        return kept.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    if kept:
        with suppress(InputError):  # the cache may be read-only
            write_text(digest, kept)
    return digest


def _plain(value: object) -> object:
    """A row's `place` in its file serves only messages."""
    return (
        value.drop(columns="place", errors="ignore").to_dict("list") if isinstance(value, pd.DataFrame) else vars(value)
    )
