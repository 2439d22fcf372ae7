"""Whether a job's results are stale, by its record and never by files' times.

Snakemake would miss a file that is replaced by an older one, and all changes once `.snakemake/` is gone.
"""

import os
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.files.records import CODE, MISSING, UNRECORDED, Changes, Source, Step
from pronounlab.study.old_records import can_be_believed
from pronounlab.study.rules import is_study_job, rule_of, step_of

#: The reason of a job that may prove current, once the stale job before it has run.
FOLLOWS = "follows another job"


class LinkedJob(NamedTuple):
    """One of Snakemake's jobs, with the jobs that make its inputs."""

    job: Any
    dependencies: Collection[Any]


class Audit:
    """Compares jobs with their records. It reads each of the user's files once, and so holds for one moment only."""

    def __init__(self, code_counts: bool) -> None:
        #: Of all reasons, `--rerun-triggers` can leave out only a change of code.
        self.code_counts = code_counts
        self._digest = cache(_digest_source)

    def find_changes(self, job: Any) -> Changes:
        """Return every reason why this job's results are stale, whatever the state of the jobs before it."""
        if not is_study_job(job):
            return {}
        missing = [path for path in job.output if not os.path.exists(path)]  # noqa: PTH110
        if missing:
            return {} if rule_of(job).on_demand else {MISSING: missing}

        step = step_of(job)
        record = step.read_record()
        if record is None or not can_be_believed(step, record):
            return {UNRECORDED: []}

        changes = step.find_changes(record, self._source_digests(step))
        if not self.code_counts:
            changes.pop(CODE, None)
        return changes

    def find_stale_jobs(self, jobs_in_order: Iterable[LinkedJob]) -> dict[Any, Changes]:
        """Return each stale job's reasons. A job that follows a stale one is looked into only once that has run."""
        stale: dict[Any, Changes] = {}
        for job, dependencies in jobs_in_order:
            follows_stale_job = not stale.keys().isdisjoint(dependencies)
            if follows_stale_job and has_outputs(job):
                stale[job] = {FOLLOWS: []}
                continue
            changes = self.find_changes(job)
            if changes:
                stale[job] = changes
        return stale

    def waive_code(self, job: Any) -> None:
        """Rewrite the job's record as if today's code had made its results."""
        step = step_of(job)
        record = step.read_record()
        if record is not None:
            step.waive_code(record, self._source_digests(step))

    def _source_digests(self, step: Step) -> dict[str, str | None]:
        return {name: self._digest(source) for name, source in step.sources.items()}


def has_outputs(job: Any) -> bool:
    return all(map(os.path.exists, job.output))


def _digest_source(source: Source) -> str | None:
    """Return the hash of what is read from a user's file, or None if the file is missing."""
    try:
        return source.digest(source.read()) if Path(source.path).exists() else None
    except InputError as error:
        return str(error)  # This matches no record, so the job runs and reports the error.
