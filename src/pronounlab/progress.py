"""Progress on standard error: a bar on a terminal, and else a plain line now and then.

A job's output goes to its log as well as to the terminal, beside that of other jobs, so a job prints lines.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cache
from typing import TypeVar

from tqdm import tqdm

INTERVAL = 15.0
DONE = "  done in"  # starts the last line of a finished job's log
BAR = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
T = TypeVar("T")


def note(message: str) -> None:
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


note_once = cache(note)


class Progress:
    job = ""  # whose lines these are

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.done = label, total, 0
        self.shown = time.monotonic()
        #: When the first part was done, and its size. It often includes a recording, so it says nothing of the pace.
        self.first: tuple[float, int] | None = None
        self.bar = tqdm(desc=label, total=total, delay=1, leave=False, bar_format=BAR) if sys.stderr.isatty() else None

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        now = time.monotonic()
        if self.bar is not None:
            self.bar.update(amount)
            if self.done >= self.total:
                self.bar.close()
        elif self.first is None:
            self.first = now, self.done
        elif now - self.shown >= INTERVAL and self.first[1] < self.done < self.total:
            self.shown, pace = now, (now - self.first[0]) / (self.done - self.first[1])
            left = timedelta(seconds=round(pace * (self.total - self.done)))
            note(f"  {self.label}: {self.done / self.total:.0%}, {left} left" + f" ({self.job})" * bool(self.job))


def track(items: Iterable[T], label: str) -> Iterator[T]:
    listed = list(items)
    progress = Progress(label, len(listed))
    for item in listed:
        yield item
        progress.advance()
