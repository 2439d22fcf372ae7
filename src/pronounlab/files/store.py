"""A cache of vectors on the disk, which jobs on many machines share. Any of its files may vanish at any time.

All models' files lie in one folder, under one limit. A file's name starts with its model's `key`:

    KEY.x.vectors   some entries (see `vectors`). It never changes, and its time is that of its last use.
    KEY.x.partial   the same while it is written. It has its full size from the start, so that others count it.
    KEY.x.claim     the ids that a job is computing now, and that others should wait for

The file `room.txt` has the bytes that the latest run has left to the store, after planning its downloads and results.

Nothing that goes wrong here is an error. What cannot be read is computed, and what cannot be written is not kept.
"""

import errno
import math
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
ROOM_FILE = "room.txt"
#: Unless the profile sets a limit, the store takes at most so many bytes, and this much of what would be free
#: without it.
USUAL_LIMIT = 100e9
USUAL_DISK_SHARE = 0.5
#: Whatever the limit, it takes at most this much of that.
LARGEST_DISK_SHARE = 0.9
#: A job touches its claim every so many seconds. One that stands still for PATIENCE seconds is a killed job's.
CLAIM_HEARTBEAT = 1.0
PATIENCE = 15.0
#: A file makes room for a job's only if it was last used more than so many seconds before that job began.
IDLE_SECONDS = 3600
#: A job stops writing once that has taken so many seconds longer than computing what it wrote.
MOST_LOST_SECONDS = 10.0


class _Sighting(NamedTuple):
    """Says since when a claim has had one time. Only this machine's clock is compared, since others may differ."""

    file_time: int
    since: float


def nearest_existing(folder: Path) -> Path:
    """Return the folder, or else the nearest one above it that exists, which is on the disk where it would be made."""
    return next(path for path in [folder, *folder.absolute().parents] if path.exists())


def find_limit(folder: Path, limit: float | None, planned: float = 0) -> float:
    """Return the bytes that the store in this folder may take now, if other files will take `planned` more of its disk.

    `limit` is the profile's, if it sets one.
    """
    return _fit_to_disk(folder, limit, used=_total_bytes(_list_files(folder)), planned=planned)


def _fit_to_disk(folder: Path, limit: float | None, used: float, planned: float = 0) -> float:
    """Return what `find_limit` does, for a store whose files take `used` bytes of the disk."""
    usable = max(0, shutil.disk_usage(nearest_existing(folder)).free + used - planned)
    if limit is None:
        return min(USUAL_LIMIT, USUAL_DISK_SHARE * usable)
    return min(limit, LARGEST_DISK_SHARE * usable)


def set_room(folder: Path, room: float) -> None:
    """Shrink the store to so many bytes, and leave word for all jobs that it may not grow beyond them."""
    files = _list_files(folder)
    with suppress(OSError):
        _delete_oldest(files, excess=_total_bytes(files) - room)
        _make_folder(folder)
        (folder / ROOM_FILE).write_text(f"{room:.0f}\n")


class Store:
    """One job's view of one model's entries. `key` stands for all that their vectors depend on, but for the tokens."""

    def __init__(self, folder: Path, key: str, limit: float | None = None) -> None:
        self.folder = folder
        self.key = f"{key}-{LAYOUT}"
        self.limit = limit
        #: Once the disk has proved full or slow, this job neither writes nor waits for other jobs.
        self.is_read_only = False
        #: The numbers of entries that this job has read, and written.
        self.read_count = 0
        self.written_count = 0

        self._started = time.time()
        self._lost_seconds = 0.0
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
        if self.is_read_only:
            return
        path = self.folder / f"{self.key}.{uuid.uuid4().hex}.vectors"
        partial = path.with_suffix(".partial")
        self._used |= {partial, path}
        size = count_bytes(ids, by_layer)
        try:
            _make_folder(self.folder)
            with partial.open("wb") as file:
                file.truncate(size)
                self._make_room(unwritten=size)
                write_vectors(file, ids, by_layer)
            partial.replace(path)
            self.written_count += len(ids)
        except OSError as error:
            was_deleted = error.errno in (errno.ENOENT, errno.ESTALE)  # and the next write makes the folder again
            if not was_deleted:
                self.stop_writing(error.strerror or str(error))
        finally:
            _remove(partial)

    def compare_speeds(self, computing_seconds: float, writing_seconds: float) -> None:
        """Take note of how long some entries took, and stop writing if the disk does not keep up with the model."""
        self._lost_seconds += writing_seconds - computing_seconds
        if self._lost_seconds > MOST_LOST_SECONDS:
            self.stop_writing("writing is slower than recording again")

    def stop_writing(self, reason: str) -> None:
        if not self.is_read_only:
            note(f"  This job adds no more to {self.folder} ({reason}). No result depends on it.")
        self.is_read_only = True

    def _make_room(self, unwritten: int) -> None:
        """Delete the files that were used longest ago, until all fit the limit.

        So many `unwritten` bytes count in a partial file's size, but take nothing of the disk yet.

        What any job has used lately is spared. Otherwise jobs that together need more than the limit would keep
        replacing each other's files before anyone has read them.
        """
        files = _list_files(self.folder)
        total = _total_bytes(files)
        limit = min(_fit_to_disk(self.folder, self.limit, used=total - unwritten), _read_room(self.folder))
        excess = total - limit
        lately = self._started - IDLE_SECONDS
        idle = {path: state for path, state in files.items() if path not in self._used and state.st_mtime < lately}
        if _total_bytes(idle) < excess:
            raise OSError(f"it has reached its limit of {limit / 1e6:,.0f} MB; see `recording_disk_mb`")
        _delete_oldest(idle, excess)

    # ---- Dividing the work between jobs ----

    @contextmanager
    def claim(self, ids: np.ndarray) -> Iterator[np.ndarray]:
        """Ask other jobs to leave these ids to this one within the block, and say of each whether it is granted.

        A claim only saves work. If two jobs compute the same entry all the same, both are right.
        """
        granted = np.ones(len(ids), bool)
        with ExitStack() as held:
            try:
                _make_folder(self.folder)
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


def _total_bytes(files: dict[Path, os.stat_result]) -> int:
    return sum(state.st_size for state in files.values())


def _delete_oldest(files: dict[Path, os.stat_result], excess: float) -> None:
    """Delete those of the files that were used longest ago, until `excess` bytes are gone."""
    for path in sorted(files, key=lambda path: files[path].st_mtime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= files[path].st_size


def _read_room(folder: Path) -> float:
    try:
        return float((folder / ROOM_FILE).read_text())
    except (OSError, ValueError):
        return math.inf


def _make_folder(folder: Path) -> None:
    ignored_by_git = folder / ".gitignore"
    if not ignored_by_git.exists():
        folder.mkdir(parents=True, exist_ok=True)
        ignored_by_git.write_text("*\n")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
