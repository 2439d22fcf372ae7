"""Show progress on standard error: a bar on a terminal, and otherwise a plain line now and then.

A job's output goes to its log as well as to the terminal, beside that of other jobs, so a job prints lines.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cache
from typing import NamedTuple, TypeVar

from tqdm import tqdm

INTERVAL = 15.0  # seconds between two lines
DONE = "  done in"  # starts the last line of a finished job's log
BAR = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
T = TypeVar("T")


def note(message: str) -> None:
    """Print a line to standard error, above any bar that is showing."""
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


note_once = cache(note)


class _Milestone(NamedTuple):
    time: float
    done: int


class Progress:
    """Shows how much of `total` units of work is done, and how long the rest will take."""

    #: The job that this process is running, which each line names.
    job = ""

    def __init__(self, label: str, total: int) -> None:
        self.label = label
        self.total = total
        self.done = 0
        self.last_shown = time.monotonic()
        #: The pace is measured from the end of the first part, because that part often includes a recording.
        self.first_part: _Milestone | None = None
        self.bar = None
        if sys.stderr.isatty():
            self.bar = tqdm(desc=label, total=total, delay=1, leave=False, bar_format=BAR)

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        now = time.monotonic()
        if self.bar is not None:
            self.bar.update(amount)
            if self.done >= self.total:
                self.bar.close()
        elif self.first_part is None:
            self.first_part = _Milestone(now, self.done)
        elif now - self.last_shown >= INTERVAL and self.first_part.done < self.done < self.total:
            self.last_shown = now
            self._print_line(seconds_per_unit=(now - self.first_part.time) / (self.done - self.first_part.done))

    def _print_line(self, seconds_per_unit: float) -> None:
        time_left = timedelta(seconds=round(seconds_per_unit * (self.total - self.done)))
        line = f"  {self.label}: {self.done / self.total:.0%}, {time_left} left"
        note(f"{line} ({self.job})" if self.job else line)


def track(items: Iterable[T], label: str) -> Iterator[T]:
    """Yield the items, and show progress as each is finished with."""
    listed = list(items)
    progress = Progress(label, len(listed))
    for item in listed:
        yield item
        progress.advance()
