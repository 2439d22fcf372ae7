"""Tell a study's files from the user's. A file is the study's while it is exactly what a job has recorded."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pronounlab.errors import InputError
from pronounlab.files.artifacts import find_stamp, read_metadata, replacing, write_json
from pronounlab.files.digests import digest_file
from pronounlab.files.records import RECORDS, SNAKEMAKES_MARK
from pronounlab.progress import note

#: Lists the final files as of the last report. A job's own record forgets a figure that the job no longer draws.
PUBLISHED = RECORDS / "published.json"
FINAL_FOLDERS = ("tables", "figures", "provenance")
KEPT = "kept"
#: The name of a kept copy has so many digits of its digest, so that no copy replaces a different one.
DIGITS_IN_NAME = 8


def recorded_digests(study: Path) -> dict[str, set[str]]:
    """Give the digests of what the study has written under each path, which is relative to its folder."""
    digests = defaultdict(set)
    for record in (study / RECORDS).rglob("*.json"):
        with suppress(InputError, KeyError):  # a damaged record vouches for nothing
            for name, digest in read_metadata(record)["made"].items():
                digests[name].add(digest)
    return dict(digests)


def remove_dropped(study: Path, current: Collection[str]) -> None:
    """Delete the tables and figures that the study wrote and no longer has. `current` are those that it has."""
    for name, digests in recorded_digests(study).items():
        path = study / name
        if name in current or str(Path(name).parent) not in FINAL_FOLDERS or not path.is_file():
            continue
        if digest_file(path) in digests:
            path.unlink()
        else:
            note(f"{path} is no longer part of the study. It stays, because it is not as the study wrote it.")


def record_published(study: Path, current: Collection[str]) -> None:
    """Remember which of the final files are the study's, for `remove_dropped` in a later run."""
    recorded = recorded_digests(study)
    present = {name: digest_file(study / name) for name in current if (study / name).is_file()}
    made = {name: digest for name, digest in present.items() if digest in recorded.get(name, ())}
    write_json({"made": made}, study / PUBLISHED)


def keep_users_files(study: Path, outputs: Iterable[Path]) -> None:
    """Copy to `kept/` whatever the user has put or edited where jobs are about to write.

    Snakemake deletes a job's outputs before it starts, whoever wrote them.
    """
    unsealed = [path for path in _existing_files(outputs) if find_stamp(path) is None]
    recorded = recorded_digests(study) if unsealed else {}
    for path in unsealed:
        name = path.relative_to(study)
        digest = digest_file(path)
        if digest in recorded.get(str(name), ()):
            continue
        copy = study / KEPT / name.with_stem(f"{name.stem}.{digest[:DIGITS_IN_NAME]}")
        with replacing(copy) as scratch:
            shutil.copyfile(path, scratch)
        note(f"{path} is not as the study wrote it, and a job is about to replace it. It is kept as {copy}.")


def _existing_files(outputs: Iterable[Path]) -> Iterator[Path]:
    for output in outputs:
        paths = output.rglob("*") if output.is_dir() else [output]
        yield from (path for path in paths if path.is_file() and path.name != SNAKEMAKES_MARK)
