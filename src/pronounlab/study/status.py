"""Summing up a dry run: which jobs are done, and which have started and not finished."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pronounlab.progress import DONE
from pronounlab.study.dry_run import Planned
from pronounlab.study.workers import HEARTBEAT

#: Stands in the place of a model's name, for the jobs that belong to none.
SHARED = "(all models)"

RUNNING = "Running"
FAILED = "Failed"
DEAD = "Dead (killed, preempted or out of time)"

TAIL_LINES = 5
#: A log that is older than this is not watched. It is so long because the clocks of nodes differ.
RECENT_SECONDS = 600
WATCH_SECONDS = 3 * HEARTBEAT
POLL_SECONDS = HEARTBEAT / 8


class StageSummary(NamedTuple):
    """How far one stage of one model has come."""

    model: str
    stage: str
    done: int
    to_run: int
    why: str


class Unfinished(NamedTuple):
    """A job that has started and is not done."""

    state: str  # RUNNING, FAILED or DEAD
    job: Planned
    tail: list[str]  # the last lines of its log


def summarise(jobs: Sequence[Planned]) -> list[StageSummary]:
    """Count the jobs by model and stage. Those that belong to no model come last."""
    reasons_by_stage: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
    for job in sorted(jobs, key=lambda job: (job.model is None, job.model or "")):
        reasons_by_stage[job.model or SHARED, job.stage][job.reason] += 1

    rows = []
    for (model, stage), reasons in reasons_by_stage.items():
        done = reasons.pop(None, 0)
        why = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        rows.append(StageSummary(model, stage, done=done, to_run=reasons.total(), why=why))
    return rows


def find_unfinished(jobs: Sequence[Planned]) -> list[Unfinished]:
    """Return the due jobs whose logs do not say that they are done, each with its state."""
    started = {job.log: job for job in jobs if job.reason and job.log.is_file()}
    unfinished = []
    for log, job in started.items():
        lines = log.read_text(errors="replace").splitlines()
        if lines and lines[-1].startswith(DONE):
            continue
        has_failed = any(line.startswith(("Error:", "Traceback")) for line in lines)
        unfinished.append(Unfinished(FAILED if has_failed else DEAD, job, lines[-TAIL_LINES:]))

    # A job that has said nothing of its end is dead, unless its log is still being touched.
    live_logs = _find_live_logs(entry.job.log for entry in unfinished if entry.state == DEAD)
    return [entry._replace(state=RUNNING) if entry.job.log in live_logs else entry for entry in unfinished]


def _find_live_logs(logs: Iterable[Path]) -> set[Path]:
    """Watch the recent logs for a few heartbeats, and return those whose time moves on."""
    first_times = {log: _time_touched(log) for log in logs}
    watched = {log for log, touched in first_times.items() if time.time() - touched < RECENT_SECONDS}

    live: set[Path] = set()
    deadline = time.monotonic() + WATCH_SECONDS
    while watched and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        live |= {log for log in watched if _time_touched(log) != first_times[log]}
        watched -= live
    return live


def _time_touched(log: Path) -> float:
    """Return the log's time, or 0 if it has gone. Opening the file makes a network disk look again."""
    try:
        with log.open() as file:
            return os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return 0
