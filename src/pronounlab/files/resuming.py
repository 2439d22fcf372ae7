"""The state of a training run on disk, so that a job that was killed goes on where it was."""

import time
from pathlib import Path

import numpy as np

from pronounlab.errors import InputError
from pronounlab.files.artifacts import read_arrays, read_metadata, write_arrays
from pronounlab.progress import note

SOONEST = 10.0  # seconds between two saves
LARGEST_SHARE = 0.02  # of the time that goes into saving


class SavedState:
    """`identity` stands for the code, settings and inputs. State that was saved under another is never loaded."""

    def __init__(self, path: Path, identity: str) -> None:
        self.path, self.identity, self.next_save = path, identity, time.monotonic() + SOONEST

    def load(self) -> dict[str, np.ndarray] | None:
        if not self.path.exists():
            return None
        try:
            if read_metadata(self.path).get("identity") == self.identity:
                return read_arrays(self.path)
            note(f"  {self.path} is from other code, settings or inputs. Training starts afresh.")
        except InputError:
            note(f"  {self.path} is truncated or damaged. Training starts afresh.")
        return None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.next_save

    def save(self, arrays: dict[str, np.ndarray], among: int = 1) -> None:
        """`among` so many states that are saved at the same times."""
        started = time.monotonic()
        write_arrays(arrays, self.path, {"identity": self.identity})
        self.next_save = time.monotonic() + max(SOONEST, among * (time.monotonic() - started) / LARGEST_SHARE)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
