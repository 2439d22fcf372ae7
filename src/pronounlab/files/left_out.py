"""Know the files that an export has left out. It keeps their hashes, so that what was made from them stays current."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pronounlab.files.artifacts import read_metadata, readable
from pronounlab.files.digests import DIGEST_LENGTH, digest_file

#: What an export says of itself, within the study's folder.
MANIFEST = Path("provenance", "export.json")


class LeftOut(NamedTuple):
    """One output of a finished job that an export does not hold."""

    reason: str
    cheap: bool  # whether it can be made again with no model
    made: str | None  # the hash of its bytes, as its job's record has it; a folder has none
    digest: str | None  # its hash as a result, as the records of the jobs that read it have it
    values: str | None  # the hash of a table's values
    pronouns: list[str] | None  # the pronoun sets that its sentences were written with


def read_manifest(study: Path) -> Mapping[str, Any]:
    """Return what the study's export says of itself, which is nothing if the study is no export."""
    path = study / MANIFEST
    if not path.is_file():
        return {}
    state = path.stat()
    return _read_once(path.absolute(), state.st_ctime_ns, state.st_size)


@cache
def _read_once(path: Path, *_state: int) -> Mapping[str, Any]:
    return read_metadata(path)


def find_left_out(study: Path, name: str) -> LeftOut | None:
    """Return what is known of the file at the path `name` within the study, if an export has left it out."""
    entry = read_manifest(study).get("left_out", {}).get(name)
    return LeftOut(**entry) if entry else None


def is_left_out(study: Path, path: Path) -> bool:
    """Say whether an export has left out this file of the study, and no run has made it again."""
    return not path.exists() and find_left_out(study, str(path.relative_to(study))) is not None


def stands_for(study: Path, name: str, recorded: str | None) -> bool:
    """Say whether a table that was left out and made again has the values of the one with the `recorded` hash.

    Its bytes may differ, since another machine may have another version of the Parquet writer.
    """
    left_out = find_left_out(study, name)
    if left_out is None or left_out.values is None or left_out.digest != recorded:
        return False
    path = study / name
    return _digest_stored_values(path, digest_file(path)) == left_out.values


@cache
def _digest_stored_values(path: Path, _whole: str) -> str:
    """Many jobs read one table, so it is parsed once for each hash of its bytes."""
    with readable(path):
        return digest_values(pq.read_table(path))


def digest_values(table: pa.Table) -> str:
    """Hash a table's values, whatever their stored types. A corpus's `place` names its file, and does not count."""
    columns = table.to_pydict()
    columns.pop("place", None)
    return hashlib.sha256(json.dumps(columns, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]
