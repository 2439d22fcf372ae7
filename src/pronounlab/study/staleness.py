"""Which jobs must run, by their records and never by files' times. This reaches into Snakemake's DAG.

Snakemake would miss a file that is replaced by an older one, and all changes once `.snakemake/` is gone.
"""

import math
import os
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.persistence import ParamsChange
from snakemake.settings.types import RerunTrigger

from pronounlab.errors import InputError, reported
from pronounlab.files.records import CODE, MISSING, UNRECORDED, Changes, Source, Step
from pronounlab.progress import note
from pronounlab.study.old_records import can_be_believed
from pronounlab.study.rules import rule_of, step_of

FOLLOWS = "follows another job"


class Audit:
    """The study's files at one moment."""

    def __init__(self, dag: Any) -> None:
        self.dag = dag
        #: Of all reasons, `--rerun-triggers` can leave out only this one.
        self.code_counts = RerunTrigger.CODE in dag.workflow.rerun_triggers
        self.digest = cache(self._digest)
        self.is_stale = cache(self._is_stale)

    def find_changes(self, job: Any) -> Changes:
        """Return every reason why this job's own results are stale."""
        rule = rule_of(job)
        if rule is None:
            return {}
        missing = [path for path in job.output if not os.path.exists(path)]  # noqa: PTH110
        if missing:
            return {} if rule.on_demand else {MISSING: missing}
        step = step_of(job)
        record = step.read_record()
        if record is None or not can_be_believed(step, record):
            return {UNRECORDED: []}
        changes = step.find_changes(record, self._sources(step))
        if not self.code_counts:
            changes.pop(CODE, None)
        return changes

    def find_stale_jobs(self) -> dict[Any, Changes]:
        """Go through the DAG. A job that follows a stale one is looked into only once that has run."""
        stale: dict[Any, Changes] = {}
        for job in chain(*self.dag.toposorted()):
            follows = not stale.keys().isdisjoint(self.dag.dependencies[job]) and all(map(os.path.exists, job.output))
            changes: Changes = {FOLLOWS: []} if follows else self.find_changes(job)
            if changes:
                stale[job] = changes
        return stale

    def waive_code(self, job: Any) -> None:
        step = step_of(job)
        record = step.read_record()
        if record is not None:
            step.waive_code(record, self._sources(step))

    def _sources(self, step: Step) -> dict[str, str | None]:
        return {name: self.digest(source) for name, source in step.sources.items()}

    def _digest(self, source: Source) -> str | None:
        try:
            return source.digest(source.read()) if Path(source.path).exists() else None
        except InputError as error:
            return str(error)  # the job will say so

    def _is_stale(self, path: str) -> bool:
        """Whether the file, or one that it was made from, is out of date. Its job need not be in the DAG."""
        rule = next(rule for rule in self.dag.workflow.rules if rule.is_producer(path))
        job = Job(rule, self.dag, rule.get_wildcards(path))
        present = chain(*job.rule.params.job.present.values())
        return bool(self.find_changes(job)) or any(map(self.is_stale, [*job.input, *filter(os.path.exists, present)]))


async def _update_needrun(dag: Any, create_inventory: bool = False, *, plain: Any = DAG.update_needrun) -> None:
    """Give Snakemake our reasons before it looks for its own. It then adds the jobs that follow from them."""
    if create_inventory and dag.workflow.is_main_process:
        with reported():
            dag.changes = Audit(dag).find_stale_jobs()
            if not dag.workflow.dryrun:
                _note_model_folders(dag)
        for job, changes in dag.changes.items():
            _give_reason(dag.reason(job), changes)
        if any(UNRECORDED in changes for changes in dag.changes.values()):
            note(
                "Warning: some results have no record that proves what made them, and will be computed again. "
                "To keep them as they are, give the study another name."
            )
    await plain(dag, create_inventory)


def _give_reason(reason: Any, changes: Changes) -> None:
    if MISSING in changes:
        reason.missing_output.update(changes[MISSING])
    elif FOLLOWS not in changes:
        reason.params_changed = ParamsChange(only_new={" ".join([cause, *names]) for cause, names in changes.items()})


def _note_model_folders(dag: Any) -> None:
    """A model that has moved reruns no job, not even the one that pins it. Other jobs must still find it."""
    for job in dag.jobs:
        if job.rule.name == "fetch_model":
            job.rule.params.job.plan.models.note_folders(job.wildcards.model)


async def _finish(dag: Any, job: Any, *arguments: Any, plain: Any = DAG.finish, **options: Any) -> bool:
    """Finish a job, and with it those that only followed it, if it has made the same results again."""
    some_are_ready: bool = await plain(dag, job, *arguments, **options)
    workflow = dag.workflow
    has_run = not (workflow.dryrun or workflow.touch or workflow.remote_execution_settings.immediate_submit)
    if not (has_run and workflow.is_main_process):
        return some_are_ready

    audit = Audit(dag)
    finished = list(job) if job.is_group() else [job]
    while finished:
        for follower in dag.depending[finished.pop()]:
            if follower in dag.ready_jobs and _is_current(audit, follower):
                dag.register_running({follower})
                some_are_ready |= await plain(dag, follower, *arguments, **options)
                dag._len -= 1  # the total of the progress lines
                finished.append(follower)
    return some_are_ready


def _is_current(audit: Audit, job: Any) -> bool:
    """Snakemake has not looked for its own reasons in a job that follows another, so they are asked for here."""
    dag = audit.dag
    if not rule_of(job) or not all(map(os.path.exists, job.output)):
        return False
    if dag.reason(job).forced or job.rule in dag.forcerules or not dag.forcefiles.isdisjoint(job.output):
        return False
    persistence = dag.workflow.persistence
    environment_counts = RerunTrigger.SOFTWARE_ENV in dag.workflow.rerun_triggers and persistence.has_metadata(job)
    if environment_counts and any(persistence.software_stack_changed(job)):
        return False
    try:
        return not audit.find_changes(job)
    except InputError:
        return False  # the job will say so


async def _output_mintime(job: Any, plain: Any = Job.output_mintime) -> float | None:
    """No input is ever newer than the outputs of one of our jobs."""
    return math.inf if rule_of(job) else await plain.fget(job)


def _shellcmd(job: Any, plain: Any = Job.shellcmd) -> str | None:
    """Ours only name a function. Searching them for wildcards would take an eighth of a dry run."""
    command: str | None = job.rule.shellcmd if rule_of(job) else plain.fget(job)
    return command


DAG.update_needrun = _update_needrun
DAG.finish = _finish
Job.output_mintime = property(_output_mintime)
Job.shellcmd = property(_shellcmd)
