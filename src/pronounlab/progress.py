"""Progress as plain lines on standard error, which read the same on a terminal and in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

INTERVAL = 15.0
DONE = "  done in"  # starts the last line of a finished job's log
T = TypeVar("T")


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.done = label, total, 0
        self.started = self.shown = time.monotonic()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        now = time.monotonic()
        if now - self.shown >= INTERVAL and 0 < self.done < self.total:
            self.shown = now
            left = timedelta(seconds=round((now - self.started) * (self.total / self.done - 1)))
            note(f"  {self.label}: {self.done / self.total:.0%}, {left} left")


def track(items: Iterable[T], label: str) -> Iterator[T]:
    listed = list(items)
    progress = Progress(label, len(listed))
    for item in listed:
        yield item
        progress.advance()
