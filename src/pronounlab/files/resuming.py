"""Keep the state of a training run on disk, so that a job that was killed goes on where it was."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from pronounlab.errors import InputError
from pronounlab.files.artifacts import find_abandoned, read_arrays, read_metadata, write_arrays
from pronounlab.progress import note

SOONEST = 120.0  # seconds before the first save, and between two saves
MOST_TIME_SAVING = 0.02  # as a fraction of all time. Where saves are slow, they become rarer.


class SavedState:
    """The file in which one training run saves its state from time to time.

    `identity` stands for the code, settings and inputs. State that was saved under another is never loaded.
    """

    def __init__(self, path: Path, identity: str) -> None:
        self.path = path
        self.identity = identity
        self.next_save = time.monotonic() + SOONEST

    def load(self) -> dict[str, np.ndarray]:
        """Return the saved arrays, or none at all if there is no state to go on from."""
        if not self.exists:
            return {}
        try:
            if read_metadata(self.path).get("identity") == self.identity:
                return read_arrays(self.path)
            note(f"  {self.path} is from other code, settings or inputs. Training starts afresh.")
        except InputError:
            note(f"  {self.path} is truncated or damaged. Training starts afresh.")
        self.discard()
        return {}

    @property
    def exists(self) -> bool:
        return self.path.is_file()

    @property
    def due(self) -> bool:
        """Whether it is time to save again."""
        return time.monotonic() >= self.next_save

    def save(self, arrays: dict[str, np.ndarray], among: int = 1) -> None:
        """Save one of `among` states that are saved at the same times. If that fails, the earlier state stays."""
        started = time.monotonic()
        try:
            write_arrays(arrays, self.path, {"identity": self.identity})
        except InputError as error:
            note(f"  Warning: {error} Training goes on without this save.")
        finished = time.monotonic()
        seconds_for_all = among * (finished - started)
        self.next_save = finished + max(SOONEST, seconds_for_all / MOST_TIME_SAVING)

    def discard(self) -> None:
        """Delete the state, and what a process left that was killed while it saved."""
        for path in [self.path, *find_abandoned(self.path)]:
            with suppress(OSError):
                path.unlink()
