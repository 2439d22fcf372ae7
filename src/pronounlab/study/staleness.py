"""Whether a job's results are stale, by its record and never by files' times.

Snakemake would miss a file that is replaced by an older one, and all changes once `.snakemake/` is gone.
"""

import os
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.files.left_out import read_manifest
from pronounlab.files.records import CODE, INPUTS, MISSING, UNRECORDED, Changes, Source, Step
from pronounlab.study.old_records import can_be_believed
from pronounlab.study.rules import is_study_job, rule_of, step_of
from pronounlab.tasks.sources import DOWNLOADS

#: The reason of a job that may prove current, once the stale job before it has run.
FOLLOWS = "follows another job"
#: The reason of a job that is current, and runs only to make its absent outputs again.
RESTORES = "makes absent files again"
#: The pinned downloads, by their paths in a study. A job that takes one also reads it as a `Source`.
PINNED = frozenset(f"data/downloads/{name}" for name in DOWNLOADS)


class Absent(NamedTuple):
    """An output that is missing though its job is current: a pinned download, or what an export has left out."""

    cheap: bool  # whether it comes back the same, with no model
    wanted: bool  # whether it is made again even if no job needs it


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
        missing = find_missing(job, find_absent(job))
        if missing:
            return {MISSING: missing}
        if rule_of(job).on_demand and find_absent(job):
            return {}

        step = step_of(job)
        record = step.read_record()
        if record is None or not can_be_believed(step, record):
            return {UNRECORDED: []}

        changes = step.find_changes(record, self._source_digests(step))
        if not self.code_counts:
            changes.pop(CODE, None)
        # A download counts by what is read from it, so a local copy may take its place, or the other way round.
        if INPUTS in changes:
            changes[INPUTS] = [name for name in changes[INPUTS] if not _was_read(step, name)]
        return {reason: names for reason, names in changes.items() if names}

    def find_stale_jobs(self, jobs_in_order: Iterable[LinkedJob]) -> dict[Any, Changes]:
        """Return each stale job's reasons. A job that follows a stale one is looked into only once that has run."""
        stale: dict[Any, Changes] = {}
        for job, dependencies in jobs_in_order:
            follows_stale_job = not stale.keys().isdisjoint(dependencies)
            if follows_stale_job and not find_missing(job, find_absent(job)):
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
        """A source has no digest while a download that its reader needs is absent."""
        absent = [str(step.root / name) for name in PINNED if not (step.root / name).exists()]
        digests = {}
        for name, source in step.sources.items():
            can_be_read = not any(option in absent for option in source.options)
            digests[name] = self._digest(source) if can_be_read else None
        return digests


def find_absent(job: Any) -> dict[str, Absent]:
    """Return those of a job's missing outputs that do not make it stale, by their paths."""
    missing = find_missing(job, absent=())
    if not missing or not is_study_job(job):
        return {}
    if rule_of(job).on_demand:
        return dict.fromkeys(map(str, missing), Absent(cheap=True, wanted=False))
    if not read_manifest(Path(rule_of(job).plan.results)):
        return {}

    step = step_of(job)
    record = step.read_record()
    left_out = step.left_out_outputs(record) if record else {}
    return {str(step.root / name): Absent(cheap=entry.cheap, wanted=entry.cheap) for name, entry in left_out.items()}


def find_missing(job: Any, absent: Collection[str]) -> list[str]:
    """Return the job's outputs that do not exist, apart from those that may be `absent`."""
    return [path for path in job.output if path not in absent and not os.path.exists(path)]  # noqa: PTH110


def _was_read(step: Step, name: str) -> bool:
    """Say whether an input is a pinned download, and the job's source could be read: from there, or from a copy."""
    path = step.root / name
    return name in PINNED and (path.exists() or path not in step.input_files())


def _digest_source(source: Source) -> str | None:
    """Return the hash of what is read from a user's file, or None if the file is missing."""
    try:
        return source.digest(source.read()) if Path(source.path).exists() else None
    except InputError as error:
        return str(error)  # This matches no record, so the job runs and reports the error.
