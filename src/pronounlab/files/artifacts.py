"""Write and read a study's stored files, which are Parquet, safetensors or JSON.

Each is written atomically, and carries a stamp: its format's version, its provenance and its checksum. The checksum is
the SHA-256 of the whole file with UNSEALED in the checksum's place.
"""

import glob
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from pronounlab.errors import InputError

FORMAT = 3
#: The kinds of file that are written with a stamp.
STAMPED = (".parquet", ".safetensors", ".json")
#: The stamp stands under this key in the metadata of a Parquet or safetensors file.
KEY = "pronounlab"
#: What stands in a file in place of its checksum while that is computed. Both have 64 characters.
UNSEALED = "unsealed" * 8

Metadata = Mapping[str, Any]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file to write to, which takes the place of `path` only once it is whole."""
    scratch = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in find_abandoned(path):
            abandoned.unlink(missing_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Check the free space and your rights."
        ) from None


def find_abandoned(path: Path) -> Iterator[Path]:
    """Find the scratch files for `path` that were left by processes that were killed while they wrote."""
    return path.parent.glob(f".*.partial.{glob.escape(path.name)}")


def write_text(text: str, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(content: Metadata, path: Path) -> None:
    _seal(f"{_stamp(content, indent=2)}\n".encode(), path)


def write_frame(frame: pd.DataFrame, path: Path, metadata: Metadata) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    content = io.BytesIO()
    with pq.ParquetWriter(content, table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({KEY: _stamp(metadata)})
    _seal(content.getvalue(), path)


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path, metadata: Metadata) -> None:
    # safetensors stores the buffer as it lies, so a transposed view would come back transposed.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    _seal(safetensors.numpy.save(contiguous, metadata={KEY: _stamp(metadata)}), path)


def read_metadata(path: Path) -> dict[str, Any]:
    """Check a stored file's version and checksum. Return its provenance, or of a JSON file its whole content."""
    with readable(path):
        metadata = json.loads(_read_stamp_text(path))
        version = metadata.pop("format")
        checksum = metadata.pop("checksum", "")
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, and this release reads {FORMAT}. Upgrade pronounlab.")
        if checksum or version > 1:  # format 1 has none
            unsealed_content = path.read_bytes().replace(checksum.encode(), UNSEALED.encode())
            check_sum(unsealed_content, checksum)
    return dict(metadata)


def find_stamp(path: Path) -> dict[str, Any] | None:
    """Return what `read_metadata` does, or None for a file that is missing, damaged or another program's."""
    if path.suffix not in STAMPED:
        return None
    try:
        return read_metadata(path)
    except (InputError, TypeError, AttributeError):  # another program's JSON need not be an object
        return None


def _read_stamp_text(path: Path) -> str | bytes:
    """Return the file's stamp as JSON, or raise a KeyError if it has none."""
    if path.suffix == ".parquet":
        entries = pq.read_metadata(path).metadata or {}
        return entries[KEY.encode()]
    if path.suffix == ".safetensors":
        with safe_open(path, "numpy") as file:
            entries = file.metadata() or {}
        return entries[KEY]
    return path.read_bytes()


def read_frame(path: Path) -> pd.DataFrame:
    read_metadata(path)  # refuses a damaged or newer file
    with readable(path):
        return pd.read_parquet(path)


def read_frames(paths: Iterable[Path]) -> pd.DataFrame:
    return pd.concat(map(read_frame, paths), ignore_index=True)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    read_metadata(path)  # refuses a damaged or newer file
    with readable(path):
        return safetensors.numpy.load_file(path)


def check_sum(content: bytes, checksum: str) -> None:
    """Raise a ValueError unless the content has this SHA-256. Within `readable`, it becomes a message."""
    if hashlib.sha256(content).hexdigest() != checksum:
        raise ValueError("it has changed since it was written")


def _seal(content: bytes, path: Path) -> None:
    """Write the content with its checksum in place of UNSEALED."""
    checksum = hashlib.sha256(content).hexdigest()
    with replacing(path) as scratch:
        scratch.write_bytes(content.replace(UNSEALED.encode(), checksum.encode()))


def _stamp(metadata: Metadata, indent: int | None = None) -> str:
    return json.dumps({"format": FORMAT, "checksum": UNSEALED, **metadata}, indent=indent)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Turn the errors of reading a stored file into messages that name it."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Run the study that makes it.") from None
    except (KeyError, ValueError, OSError, SafetensorError, pa.ArrowException) as error:
        raise InputError(
            f"{path} is truncated, damaged or not from pronounlab ({error}). Delete it and run the study again."
        ) from None
