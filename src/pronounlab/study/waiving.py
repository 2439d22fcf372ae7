"""What `--touch` does: it accepts results whose code alone has changed, and says what it did."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from pronounlab.files.records import CODE, INPUTS, MODEL, SETTINGS, Changes
from pronounlab.progress import note
from pronounlab.study.staleness import FOLLOWS, Audit, LinkedJob

SHOWN_NAMES = 3


def waive_code(audit: Audit, jobs_in_order: Iterable[LinkedJob], due: Collection[Any]) -> None:
    """Accept each of the `due` jobs whose code alone has changed, and list those that stay due.

    The order matters: the report comes last, since it asks which tables are stale.
    """
    due = set(due)
    accepted: Counter[str] = Counter()
    refused: Counter[str] = Counter()
    stale_jobs: set[Any] = set()
    for job, dependencies in jobs_in_order:
        if job not in due:
            continue
        changes = audit.find_changes(job)
        if changes.keys() == {CODE}:
            audit.waive_code(job)
            accepted[job.rule.name] += 1
        changes.pop(CODE, None)
        if not changes and not stale_jobs.isdisjoint(dependencies):
            changes = {FOLLOWS: []}
        if changes:
            stale_jobs.add(job)
            refused[f"{job.rule.name}: {_describe(changes)}"] += 1

    if accepted:
        note(_list("\nThe changed code is accepted for these jobs:", accepted))
    if refused:
        note(_list("\nWarning: --touch accepts only changed code. These jobs are still due:", refused))


def _describe(changes: Changes) -> str:
    """Word the reasons, with the first few of the settings or files that have changed."""
    reasons = []
    for reason, names in changes.items():
        if reason in (MODEL, SETTINGS, INPUTS):
            short_names = list(dict.fromkeys(name.rpartition("/")[2] for name in names))
            more = ", ..." if len(short_names) > SHOWN_NAMES else ""
            reasons.append(f"{reason} ({', '.join(short_names[:SHOWN_NAMES])}{more})")
        else:
            reasons.append(reason)
    return " and ".join(reasons)


def _list(heading: str, counts: Counter[str]) -> str:
    return "\n".join([heading, *(f"  {count:>5} {line}" for line, count in counts.items())])
