"""Show progress on standard error: a bar on a terminal, and otherwise a plain line now and then.

A job's output goes to its log as well as to the terminal, beside that of other jobs, so a job prints lines.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cache
from typing import ClassVar, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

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
    """Shows how much of `total` units of work is done, and how long the rest will take.

    Work that starts while other work is unfinished is a part of that, and a line then tells of both:

        DAS: 40%, 0:01:00 left; layers: 25%, 0:12:30 left
    """

    #: The job that this process is running, which each line names.
    job = ""
    #: All that exist, from the oldest on. The keys are weak, so that work which is given up drops out.
    _existing: ClassVar["WeakKeyDictionary[Progress, None]"] = WeakKeyDictionary()

    def __init__(self, label: str, total: int) -> None:
        self.label = label
        self.total = total
        self.start = _Milestone(time.monotonic(), done=0)
        self.first = self.start  # the end of the first part, once there is one
        self.latest = self.start
        self.last_shown = self.start.time
        self.bar = None
        if sys.stderr.isatty():
            self.bar = tqdm(desc=label, total=total, delay=1, leave=False, bar_format=BAR)
        self._existing[self] = None

    @property
    def done(self) -> int:
        return self.latest.done

    def advance(self, amount: int = 1) -> None:
        self.latest = _Milestone(time.monotonic(), self.done + amount)
        if self.first.done == 0:
            self.first = self.latest
        if self.bar is None:
            self._print_line_if_due(now=self.latest.time)
            return
        self.bar.update(amount)
        if self.done >= self.total:
            self.bar.close()

    def _print_line_if_due(self, now: float) -> None:
        """Tell of this work and of the whole. The whole keeps the time, so that many short parts are not silent."""
        unfinished = [work for work in list(self._existing) if work.total > 1 and work.done < work.total]
        if not unfinished or now - unfinished[0].last_shown < INTERVAL:
            return
        whole = unfinished[0]

        told = []
        if self.first.done < self.done < self.total:
            told.append(self)
        if whole is not self and (told or whole.done):
            told.append(whole)
        if told:
            whole.last_shown = now
            line = "  " + "; ".join(work._describe(now) for work in told)
            note(f"{line} ({self.job})" if self.job else line)

    def _describe(self, now: float) -> str:
        percentage = f"{self.label}: {self.done / self.total:.0%}"
        if self.done == 0:
            return percentage
        # The first part often includes a recording, so it sets the pace only while there is no other.
        since = self.first if self.first.done < self.done else self.start
        seconds_per_unit = (self.latest.time - since.time) / (self.done - since.done)
        seconds_in_this_unit = min(now - self.latest.time, seconds_per_unit)
        seconds_left = seconds_per_unit * (self.total - self.done) - seconds_in_this_unit
        return f"{percentage}, {timedelta(seconds=round(seconds_left))} left"


def track(items: Iterable[T], label: str) -> Iterator[T]:
    """Yield the items, and show progress as each is finished with."""
    listed = list(items)
    progress = Progress(label, len(listed))
    for item in listed:
        yield item
        progress.advance()
