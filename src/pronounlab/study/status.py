"""Summing up a dry run."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pronounlab.progress import DONE
from pronounlab.study.dry_run import Planned
from pronounlab.study.workers import HEARTBEAT

SHARED = "(all models)"
TAIL = 5
RUNNING, FAILED, DEAD = "Running", "Failed", "Dead (killed, preempted or out of time)"
RECENT = 600  # seconds, which allows for nodes whose clocks differ


class Unfinished(NamedTuple):
    state: str
    job: Planned
    tail: list[str]  # of its log


def summarise(jobs: Sequence[Planned]) -> list[tuple[str, str, int, int, str]]:
    """Model, stage, jobs done, jobs to run, and why."""
    stages: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for job in sorted(jobs, key=lambda job: (job.model is None, job.model or "")):
        stages[job.model or SHARED, job.stage][job.reason] += 1
    rows = []
    for (model, stage), reasons in stages.items():
        done = reasons.pop(None, 0)
        why = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        rows.append((model, stage, done, reasons.total(), why))
    return rows


def find_unfinished(jobs: Sequence[Planned]) -> list[Unfinished]:
    """The jobs that have started and are not done. A running job's log is touched all the time."""
    logs = {job.log: job for job in jobs if job.reason and job.log.is_file()}
    texts = {log: log.read_text(errors="replace").splitlines() for log in logs}
    states = {
        log: FAILED if any(line.startswith(("Error:", "Traceback")) for line in lines) else DEAD
        for log, lines in texts.items()
        if not (lines and lines[-1].startswith(DONE))
    }
    watched = {log: then for log in states if states[log] == DEAD and time.time() - (then := _touched(log)) < RECENT}
    deadline = time.monotonic() + 3 * HEARTBEAT
    while watched and time.monotonic() < deadline:
        time.sleep(HEARTBEAT / 8)
        for log in [log for log, then in watched.items() if _touched(log) != then]:
            states[log] = RUNNING
            del watched[log]
    return [Unfinished(state, logs[log], texts[log][-TAIL:]) for log, state in states.items()]


def _touched(log: Path) -> float:
    """Opening the file makes a network disk look again."""
    with suppress(FileNotFoundError), log.open() as file:
        return os.fstat(file.fileno()).st_mtime
    return 0
