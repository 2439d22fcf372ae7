"""A cache of vectors on the disk, which jobs on many machines share. Any of its files may vanish at any time.

All models' files lie in one folder, under one limit. A file's name starts with its model's `key`:

    KEY.x.vectors   some entries (see `vectors`). It never changes, and its time is that of its last use.
    KEY.x.partial   the same while it is written. It has its full size from the start, so that others count it.
    KEY.x.claim     the ids that a job is computing now, and that others should wait for

Nothing that goes wrong here is an error. What cannot be read is computed, and what cannot be written is not kept.
"""

import errno
import os
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pronounlab.files.heartbeat import heartbeat
from pronounlab.files.vectors import ID, VectorFile, count_bytes, write_vectors
from pronounlab.progress import note

#: The store's folder, beside those of the studies.
FOLDER = ".recordings"
#: This is part of every key, and must rise when the files' layout changes.
LAYOUT = 1
SUFFIXES = (".vectors", ".partial", ".claim")
#: Unless the profile sets a limit, the store takes at most so many bytes, and this much of what would be free
#: without it.
USUAL_LIMIT = 100e9
USUAL_DISK_SHARE = 0.5
#: Whatever the limit, it takes at most this much of that.
LARGEST_DISK_SHARE = 0.9
#: A job touches its claim every so many seconds. One that stands still for PATIENCE seconds is a killed job's.
CLAIM_HEARTBEAT = 1.0
PATIENCE = 15.0


class _Sighting(NamedTuple):
    """Says since when a claim has had one time. Only this machine's clock is compared, since others may differ."""

    file_time: int
    since: float


def find_limit(folder: Path, limit: float | None) -> float:
    """Return the bytes that the store in this folder may take now. `limit` is the profile's, if it sets one."""
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    used = sum(state.st_size for state in _list_files(folder).values())
    usable = shutil.disk_usage(existing).free + used
    if limit is None:
        return min(USUAL_LIMIT, USUAL_DISK_SHARE * usable)
    return min(limit, LARGEST_DISK_SHARE * usable)


class Store:
    """One job's view of one model's entries. `key` stands for all that their vectors depend on, but for the tokens."""

    def __init__(self, folder: Path, key: str, limit: float | None = None) -> None:
        self.folder = folder
        self.key = f"{key}-{LAYOUT}"
        self.limit = limit
        #: Once a write has failed, this job only reads.
        self.is_full = False
        #: The numbers of entries that this job has read, and written.
        self.read_count = 0
        self.written_count = 0

        self._started = time.time()
        self._seen: set[Path] = set()
        self._used: set[Path] = set()
        self._places: dict[int, tuple[VectorFile, int]] = {}  # by id, the file and the entry's number in it
        self._sightings: dict[Path, _Sighting] = {}

    # ---- Reading ----

    def refresh(self) -> None:
        """Take note of the files that have been written since the last look."""
        for path in self._own_files(".vectors"):
            if path in self._seen:
                continue
            self._seen.add(path)
            try:
                file = VectorFile(path)
            except (OSError, ValueError):
                _remove(path)
                continue
            self._places.update((entry, (file, number)) for number, entry in enumerate(file.ids.tolist()))

    def has(self, ids: np.ndarray) -> np.ndarray:
        """Say of each id whether it was there at the last look."""
        return np.array([entry in self._places for entry in ids.tolist()], bool)

    def read(self, ids: np.ndarray, layers: Sequence[int]) -> Iterator[tuple[np.ndarray, dict[int, np.ndarray]]]:
        """Yield what is there, a file at a time: some indices in `ids`, and by layer their vectors, [indices, ...]."""
        by_file = defaultdict(list)
        for index, entry in enumerate(ids.tolist()):
            if entry in self._places:
                file, number = self._places[entry]
                by_file[file].append((number, index))

        for file, found in by_file.items():
            numbers, indices = np.array(sorted(found)).T
            try:
                vectors = file.read(numbers, layers)
            except (OSError, ValueError):
                self._forget(file)
                continue
            self._used.add(file.path)
            with suppress(OSError):
                os.utime(file.path)
            self.read_count += len(indices)
            yield indices, vectors

    def _forget(self, file: VectorFile) -> None:
        _remove(file.path)
        self._places = {entry: place for entry, place in self._places.items() if place[0] is not file}

    def _own_files(self, suffix: str) -> list[Path]:
        try:
            names = [path.name for path in self.folder.iterdir()]
        except OSError:
            return []
        prefix = f"{self.key}."
        return [self.folder / name for name in sorted(names) if name.startswith(prefix) and name.endswith(suffix)]

    # ---- Writing ----

    def write(self, ids: np.ndarray, by_layer: Sequence[np.ndarray]) -> None:
        """Keep the entries with these ids, if there is room. Each layer has [entries, ...] vectors."""
        if self.is_full:
            return
        path = self.folder / f"{self.key}.{uuid.uuid4().hex}.vectors"
        partial = path.with_suffix(".partial")
        self._used |= {partial, path}
        try:
            self._make_folder()
            limit = find_limit(self.folder, self.limit)
            with partial.open("wb") as file:
                file.truncate(count_bytes(ids, by_layer))
                self._make_room(limit)
                write_vectors(file, ids, by_layer)
            partial.replace(path)
            self.written_count += len(ids)
        except OSError as error:
            was_deleted = error.errno in (errno.ENOENT, errno.ESTALE)  # and the next write makes the folder again
            if not was_deleted:
                self.is_full = True
                note(f"  This job adds no more to {self.folder} ({error.strerror or error}). No result depends on it.")
        finally:
            _remove(partial)

    def _make_room(self, limit: float) -> None:
        """Delete the files that were used longest ago, until all fit the limit.

        What any job has used since this one began is spared. Otherwise jobs that need more than the limit would
        delete each file just before they need it again.
        """
        files = _list_files(self.folder)
        excess = sum(state.st_size for state in files.values()) - limit
        idle = [path for path, state in files.items() if path not in self._used and state.st_mtime < self._started]
        if sum(files[path].st_size for path in idle) < excess:
            raise OSError(f"it has reached its limit of {limit / 1e6:,.0f} MB; see `recording_disk_mb`")
        for path in sorted(idle, key=lambda path: files[path].st_mtime):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= files[path].st_size

    def _make_folder(self) -> None:
        ignored_by_git = self.folder / ".gitignore"
        if not ignored_by_git.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            ignored_by_git.write_text("*\n")

    # ---- Dividing the work between jobs ----

    @contextmanager
    def claim(self, ids: np.ndarray) -> Iterator[np.ndarray]:
        """Ask other jobs to leave these ids to this one within the block, and say of each whether it is granted.

        A claim only saves work. If two jobs compute the same entry all the same, both are right.
        """
        granted = np.ones(len(ids), bool)
        with ExitStack() as held:
            try:
                self._make_folder()
                granted = ~np.isin(ids, self._claimed_ids())
                if granted.any():
                    # Jobs that want the same ids at the same moment choose the same name, which only one can create.
                    path = self.folder / f"{self.key}.{ids[granted][0]:x}.claim"
                    with path.open("xb") as file:
                        held.callback(_remove, path)
                        file.write(ids[granted].astype(ID).tobytes())
                    held.enter_context(heartbeat(path, CLAIM_HEARTBEAT))
            except OSError as error:
                has_lost_the_race = isinstance(error, FileExistsError) and str(error.filename).endswith(".claim")
                granted = np.full(len(ids), not has_lost_the_race)
            yield granted

    def _claimed_ids(self) -> np.ndarray:
        """Return the ids that running jobs have claimed, and delete the claims of killed ones."""
        claimed = [np.empty(0, ID)]
        for path in self._own_files(".claim"):
            with suppress(FileNotFoundError):
                content = path.read_bytes()  # Opening the file also makes NFS fetch its time anew.
                if self._is_abandoned(path):
                    path.unlink()
                else:
                    claimed.append(np.frombuffer(content, ID, len(content) // ID.itemsize))
        return np.concatenate(claimed)

    def _is_abandoned(self, claim: Path) -> bool:
        now = _Sighting(claim.stat().st_mtime_ns, since=time.monotonic())
        earlier = self._sightings.get(claim)
        if earlier is None or earlier.file_time != now.file_time:
            self._sightings[claim] = now
            return False
        return now.since - earlier.since > PATIENCE


def _list_files(folder: Path) -> dict[Path, os.stat_result]:
    """Return all models' files. Any other file in the folder is neither counted nor deleted."""
    files = {}
    with suppress(OSError):
        for path in folder.iterdir():
            if path.suffix in SUFFIXES:
                with suppress(OSError):
                    files[path] = path.stat()
    return files


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
