"""A file of vectors, any of which can be read and checked without the others.

An *entry* is a 64-bit id with one vector for each layer. A file holds some entries:

    a line      the checksum of the rest of the line, and JSON: the number of entries, and each layer's type and shape
    the ids     [entries]
    layer 0     [entries] records, each a checksum and a vector
    layer 1     ...

A record's checksum is the CRC-32 of its vector, started from its id plus its layer. So a vector is refused if it is
damaged, and also if it stands in another's place.

The file is read, and never mapped, because a process is killed if a file that it maps is deleted over NFS.
safetensors can read part of a tensor only by mapping it.
"""

import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

ID = np.dtype("<u8")


class VectorFile:
    """Reads one file. Each method raises a ValueError if what it reads is damaged."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            checksum, _, description = file.readline().partition(b" ")
            if int(checksum) != zlib.crc32(description):
                raise ValueError(f"{path} has a damaged first line.")
            count, layers = json.loads(description)
            self.ids = np.frombuffer(file.read(count * ID.itemsize), ID, count)
            first_record = file.tell()
        self.record_types = [_record_type(dtype, shape) for dtype, shape in layers]
        layer_bytes = [count * record_type.itemsize for record_type in self.record_types]
        self.layer_starts = np.cumsum([first_record, *layer_bytes])

    def read(self, entries: np.ndarray, layers: Sequence[int]) -> dict[int, np.ndarray]:
        """Return, by layer, the vectors of the entries with these ascending numbers, as [entries, ...]."""
        runs = np.split(entries, np.flatnonzero(np.diff(entries) != 1) + 1)
        with self.path.open("rb") as file:
            return {layer: self._read_layer(file, runs, layer) for layer in layers}

    def _read_layer(self, file: BinaryIO, runs: Sequence[np.ndarray], layer: int) -> np.ndarray:
        """Read one layer's vectors. Each of the `runs` is some consecutive entries, which one call reads."""
        record_type = self.record_types[layer]
        size = record_type.itemsize
        parts = [os.pread(file.fileno(), len(run) * size, self.layer_starts[layer] + run[0] * size) for run in runs]
        ids = self.ids[np.concatenate(runs)]
        records = np.frombuffer(b"".join(parts), record_type, len(ids))
        vectors = records["vector"].copy()
        if records["checksum"].tolist() != _checksums(ids, layer, vectors):
            raise ValueError(f"{self.path} has a damaged vector.")
        return vectors


def count_bytes(ids: np.ndarray, by_layer: Sequence[np.ndarray]) -> int:
    """Return the size of the file that `write_vectors` would make."""
    entry_bytes = sum(_record_type(vectors.dtype.str, vectors.shape[1:]).itemsize for vectors in by_layer)
    return len(_first_line(by_layer)) + len(ids) * (ID.itemsize + entry_bytes)


def write_vectors(file: BinaryIO, ids: np.ndarray, by_layer: Sequence[np.ndarray]) -> None:
    """Write the entries with these ids. Each layer has [entries, ...] vectors."""
    file.write(_first_line(by_layer))
    file.write(ids.astype(ID).tobytes())
    for layer, vectors in enumerate(by_layer):
        records = np.empty(len(ids), _record_type(vectors.dtype.str, vectors.shape[1:]))
        records["vector"] = vectors
        records["checksum"] = _checksums(ids, layer, records["vector"])
        file.write(records.view(np.uint8).data)


def _first_line(by_layer: Sequence[np.ndarray]) -> bytes:
    layers = [[vectors.dtype.str, vectors.shape[1:]] for vectors in by_layer]
    description = f"{json.dumps([len(by_layer[0]), layers])}\n".encode()
    return b"%d %b" % (zlib.crc32(description), description)


def _record_type(dtype: str, shape: Sequence[int]) -> np.dtype:
    return np.dtype([("checksum", "<u4"), ("vector", dtype, tuple(shape))])


def _checksums(ids: np.ndarray, layer: int, vectors: np.ndarray) -> list[int]:
    return [zlib.crc32(vector, (entry + layer) % 2**32) for entry, vector in zip(ids.tolist(), vectors, strict=True)]
