"""Summing up a dry run."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pronounlab.progress import DONE
from pronounlab.study.dry_run import Planned

SHARED = "(all models)"
TAIL = 5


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


def describe_unfinished(jobs: Sequence[Planned]) -> list[str]:
    """The end of the log of each job that has started and is not done."""
    reports = []
    for job in jobs:
        if job.reason in ("interrupted", "not computed yet") and job.log.is_file():
            lines = job.log.read_text(errors="replace").splitlines()
            if not (lines and lines[-1].startswith(DONE)):
                failed = any(line.startswith(("Error:", "Traceback")) for line in lines)
                state = "Failed" if failed else "Still running, or killed"
                reports.append("\n  | ".join([f"{state}: {job.rule}, with the log {job.log}", *lines[-TAIL:]]))
    return reports
