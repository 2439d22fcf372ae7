"""Hash files and values by their content. A file's times only say when it must be read again."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from pydantic_core import to_json

from pronounlab.errors import InputError
from pronounlab.files.artifacts import STAMPED, read_metadata, write_text

#: The hash of a file with at least so many bytes is kept on the disk.
LARGE = 20_000_000
#: A digest is so many hexadecimal digits of a SHA-256.
DIGEST_LENGTH = 16
#: What a job's stamp says of the occasion on which a result was made. The numbers do not follow from it.
OCCASION = ("seconds", "versions", "device", "fingerprint", "inputs")


def cache_folder(name: str) -> Path:
    """Return the cache's folder of this name. It is under HF_HOME, which all of a cluster's nodes see."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "pronounlab", name)


def digest_file(path: Path) -> str:
    """Hash every byte of a file."""
    return _remembered(_hash_bytes, path)


def digest_result(path: Path) -> str:
    """Hash a stored result's data and labels, so that it stays the same when the same numbers are made again.

    Any other file, and a damaged one, is hashed whole.
    """
    whole = digest_file(path)
    return _digest_stamped(path, whole) if path.suffix in STAMPED else whole


def digest_value(value: object) -> str:
    """Hash a value by its JSON. An object that has none, such as what a reader returns, counts by its attributes."""
    return hashlib.sha256(to_json(value, fallback=_plain)).hexdigest()[:DIGEST_LENGTH]


@cache
def _digest_stamped(path: Path, whole: str) -> str:
    """Many jobs read one result, so it is parsed once for each hash of its bytes, `whole`."""
    try:
        return _remembered(_hash_result, path)
    except InputError:
        return whole


def _remembered(compute: Callable[[Path], str], path: Path) -> str:
    """Keep the hash of a large file on the disk, until the file changes. No copy or archive can set a ctime."""
    state = path.stat()
    if state.st_size < LARGE:
        return compute(path)
    key = [compute.__name__, path.resolve(), state.st_size, state.st_ino, state.st_mtime_ns, state.st_ctime_ns]
    cache_file = cache_folder("digests") / digest_value(key)
    if cache_file.exists():
        return cache_file.read_text()
    digest = compute(path)
    with suppress(InputError):  # the cache may be read-only
        write_text(digest, cache_file)
    return digest


def _hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def _hash_result(path: Path) -> str:
    labels = _without_occasion(read_metadata(path))
    layout, data = _split_data(path)
    digest = hashlib.sha256(json.dumps([labels, layout], sort_keys=True).encode())
    digest.update(data)
    return digest.hexdigest()[:DIGEST_LENGTH]


def _split_data(path: Path) -> tuple[object, bytes]:
    """Return the names and types of a file's columns or arrays, and the bytes that hold their values."""
    content = path.read_bytes()
    if path.suffix == ".parquet":
        # The file ends with its metadata, the metadata's length in four bytes, and four more.
        metadata_length = int.from_bytes(content[-8:-4], "little")
        footer_length = metadata_length + 8
        columns = [[column.name, str(column.type)] for column in pq.read_schema(path)]
        return columns, content[:-footer_length]
    if path.suffix == ".safetensors":
        # The file starts with its header's length in eight bytes, and the header.
        header_end = 8 + int.from_bytes(content[:8], "little")
        arrays = json.loads(content[8:header_end])
        del arrays["__metadata__"]
        return arrays, content[header_end:]
    return None, b""


def _without_occasion(metadata: Any) -> Any:
    """Drop run times, versions and paths, also from the stamps of other results that this one quotes."""
    if isinstance(metadata, list):
        return [_without_occasion(item) for item in metadata]
    if not isinstance(metadata, dict):
        return metadata
    kept = dict(metadata)
    is_job_stamp = {"fingerprint", "versions", "settings"} <= kept.keys()
    if is_job_stamp:
        kept = {key: value for key, value in kept.items() if key not in OCCASION}
        kept["settings"] = {key: value for key, value in kept["settings"].items() if key != "family"}
    elif kept.get("folder") and kept.get("content"):
        # This is a local model. An adapter's base is named after its folder.
        kept = {key: value for key, value in kept.items() if key not in ("folder", "name")}
    return {key: _without_occasion(value) for key, value in kept.items()}


def _plain(value: object) -> object:
    """Give what counts of a value that was read. A file's `name` and a row's `place` in it serve only messages."""
    if isinstance(value, pd.DataFrame):
        return value.drop(columns="place", errors="ignore").to_dict("list")
    return {key: attribute for key, attribute in vars(value).items() if key != "name"}
