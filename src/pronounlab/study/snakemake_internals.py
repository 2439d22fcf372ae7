"""All that reaches past Snakemake's public interface, and the reason why its minor version is pinned.

Importing this module patches seven members of Snakemake's classes, at the end of the file:

- `DAG.update_needrun`, so that a job runs if `staleness` finds it stale;
- `Job.output_mintime`, so that it never runs because of its files' times;
- `PersistenceBase.input_changed`, so that it never runs because of its inputs' names alone;
- `Job.missing_output`, so that a file that an export has left out is made only for a job that needs it;
- `DAG.finish`, so that it is skipped if the job before it has made the same results again, and for `--until`;
- `Job.shellcmd` and `JobScheduler._schedule_reevalutation`, for speed alone.

The patch to the Slurm plugin is in `slurm`.
"""

import math
import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import snakemake.api  # noqa: F401  (snakemake.dag is part of a cycle of imports, and cannot be the first)
from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.persistence import ParamsChange, PersistenceBase
from snakemake.rules import InputFiles
from snakemake.scheduling.job_scheduler import JobScheduler
from snakemake.settings.types import RerunTrigger

from pronounlab.errors import InputError, reported
from pronounlab.files.records import MISSING, UNRECORDED, Changes
from pronounlab.progress import note
from pronounlab.study.rules import JobRule, is_study_job, rule_of
from pronounlab.study.staleness import FOLLOWS, RESTORES, Absent, Audit, LinkedJob, find_absent, find_missing

# ---- Reading Snakemake's state ----


def workflow_of(workflow_api: Any) -> Any:
    """Return the object that a Snakefile knows as `workflow`, from the one that Snakemake's API hands out."""
    return workflow_api._workflow


def default_resources(workflow: Any) -> dict[str, Any]:
    """Return the profile's `default-resources` as they were written, before Snakemake evaluates them for a job."""
    resources = workflow.resource_settings.default_resources or {}
    return {key: resource.raw for key, resource in resources.items()}


def given_config(workflow: Any) -> dict[str, Any]:
    """Return what `--configfile` and `--config` set, without the defaults under it."""
    return dict(workflow.config_settings.overwrite_config)


def study_jobs(workflow: Any) -> list[Any]:
    """Return all of the study's jobs that the targets need, done or not."""
    return [job for job in workflow.dag.jobs if is_study_job(job)]


def due_jobs(workflow: Any) -> list[Any]:
    """Return those of the study's jobs that this run is to do, or has done."""
    return [job for job in workflow.dag.needrun_jobs(exclude_finished=False) if is_study_job(job)]


def jobs_in_order(workflow: Any) -> Iterator[LinkedJob]:
    """Yield every job after those that make its inputs."""
    dag = workflow.dag
    for job in chain.from_iterable(dag.toposorted()):
        yield LinkedJob(job, dag.dependencies[job])


def reason_to_run(job: Any) -> str:
    """Say in a few words why a job is due. Snakemake's own reasons come first."""
    reason = job.dag.reason(job)
    if reason.incomplete_output:
        return "interrupted"
    if reason.missing_output:
        return RESTORES if _absent(job.dag).keys() >= reason.missing_output else MISSING
    if reason.software_stack_changed:
        return "conda environment changed"
    return " and ".join(job.dag.stale_jobs.get(job, [FOLLOWS]))


def has_absent_files(workflow: Any) -> bool:
    """Return whether some current job's outputs were missing when the run was planned."""
    return bool(_absent(workflow.dag))


def new_audit(workflow: Any) -> Audit:
    return Audit(code_counts=RerunTrigger.CODE in workflow.rerun_triggers)


def find_stale_files(workflow: Any, paths: Iterable[str]) -> set[str]:
    """Return those of the files that are stale, or were made from a stale one. Their jobs need not be in the DAG."""
    audit = new_audit(workflow)

    @cache
    def is_stale(path: str) -> bool:
        rule = next(rule for rule in workflow.rules if rule.is_producer(path))
        job = Job(rule, workflow.dag, rule.get_wildcards(path))
        if audit.find_changes(job):
            return True
        optional_inputs = chain.from_iterable(rule_of(job).present.values())
        inputs = [*job.input, *filter(os.path.exists, optional_inputs)]
        return any(map(is_stale, inputs))

    return set(filter(is_stale, paths))


# ---- Running jobs in threads, and waiting for them ----


def run_in_threads(workflow: Any) -> None:
    """Give each of the study's rules a command that is never run, so that its `run:` block gets a thread.

    Snakemake would otherwise start another Snakemake for every job, and no worker could keep its model for the next.
    `--force-use-threads` has the same effect, but a Snakefile cannot set it. A run with no profile, or with a
    user's own, would go without it.
    """
    for rule in workflow.rules:
        declared = rule.params.get("job")
        if isinstance(declared, JobRule):
            rule.shellcmd = f"pronounlab.{declared.function}"


def _shellcmd(job: Any) -> str | None:
    """Those commands only name a function. Searching them for wildcards would take an eighth of a dry run."""
    command: str | None = job.rule.shellcmd if is_study_job(job) else _plain_shellcmd(job)
    return command


def _wake_later(scheduler: Any, delay: float) -> None:
    """Set the scheduler's one alarm, in the place of any earlier one.

    Snakemake sets another alarm whenever it wakes while jobs are waiting, and so each job that ends adds one more
    waking to every second. After some hundred jobs, that takes a whole core.
    """
    if hasattr(scheduler, "alarm"):
        scheduler.alarm.cancel()
    scheduler.alarm = threading.Timer(delay, scheduler._open_jobs.release)
    scheduler.alarm.daemon = True  # so that the run's end does not wait for it
    scheduler.alarm.start()


# ---- Deciding which jobs run ----


async def _update_needrun(dag: Any, create_inventory: bool = False) -> None:
    """Give Snakemake our reasons before it looks for its own. It then adds the jobs that follow from them."""
    is_first_planning = create_inventory and dag.workflow.is_main_process
    if is_first_planning:
        _mark_stale_jobs(dag)
    await _plain_update_needrun(dag, create_inventory)
    if _absent(dag) and not dag.workflow.touch:
        await _add_restoring_jobs(dag)


def _mark_stale_jobs(dag: Any) -> None:
    workflow = dag.workflow
    with reported():
        dag.stale_jobs = new_audit(workflow).find_stale_jobs(jobs_in_order(workflow))
        _mark_absent_files(dag)
        if not workflow.dryrun:
            _note_model_folders(dag)

    for job, changes in dag.stale_jobs.items():
        _give_reason(dag.reason(job), changes)
    if any(UNRECORDED in changes for changes in dag.stale_jobs.values()):
        note(
            "Warning: some results have no record that proves what made them, and will be computed again. "
            "To keep them as they are, give the study another name."
        )


def _give_reason(reason: Any, changes: Changes) -> None:
    """Put our reasons into Snakemake's terms: a missing output, or else changed params. It finds FOLLOWS itself."""
    if MISSING in changes:
        reason.missing_output.update(changes[MISSING])
    elif FOLLOWS not in changes:
        descriptions = {" ".join([cause, *names]) for cause, names in changes.items()}
        reason.params_changed = ParamsChange(only_new=descriptions)


def _note_model_folders(dag: Any) -> None:
    """A model that has moved reruns no job, not even the one that pins it. Other jobs must still find it."""
    for job in dag.jobs:
        if job.rule.name == "fetch_model":
            rule_of(job).plan.models.note_folders(job.wildcards.model)


async def _output_mintime(job: Any) -> float | None:
    """Date the outputs of the study's jobs to the end of time, so that no input is ever newer."""
    return math.inf if is_study_job(job) else await _plain_output_mintime(job)


def _input_changed(persistence: Any, job: Any, file: Any = None) -> Any:
    """A job's record has its inputs. Snakemake's own list would differ for a local copy of RUFF, or an absent file."""
    if is_study_job(job):
        return False if file else []
    return _plain_input_changed(persistence, job, file)


# ---- Making absent files again ----


def _absent(dag: Any) -> dict[str, Absent]:
    """Return the outputs that are missing though their jobs are current. A job on a cluster knows of none."""
    return getattr(dag, "absent_files", {})


def _mark_absent_files(dag: Any) -> None:
    """Find the absent files that are no targets, and take them from the inputs of the jobs that only wait for them."""
    absent = {path: entry for job in dag.jobs for path, entry in find_absent(job).items()}
    dag.absent_files = {path: entry for path, entry in absent.items() if path not in dag.targetfiles}
    for job in dag.jobs:
        if _only_waits(job) and not dag.absent_files.keys().isdisjoint(job.input):
            job.input = InputFiles(toclone=[path for path in job.input if path not in dag.absent_files])


def _only_waits(job: Any) -> bool:
    """Say whether a job can do without any of its inputs: a target, or one that reads whatever is present."""
    return bool(job.rule.norun or (is_study_job(job) and rule_of(job).present))


async def _missing_output(job: Any, requested: Iterable[Any]) -> AsyncIterator[Any]:
    """Hide the absent files. Snakemake would make them again, and then rerun all that was made from them."""
    async for path in _plain_missing_output(job, requested):
        if path not in _absent(job.dag):
            yield path


async def _add_restoring_jobs(dag: Any) -> None:
    """Add the current jobs that must make absent files again.

    A cheap one gives the same values as before, so no job follows it. One with a model may round otherwise on this
    machine. So it is due like any other job, and those after it may then need further absent files.
    """
    while True:
        restoring = _find_restoring_jobs(dag)
        costly = [job for job, paths in restoring.items() if not all(_absent(dag)[path].cheap for path in paths)]
        for job in costly or restoring:
            dag.reason(job).missing_output.update(restoring[job])
        if not costly:
            break
        await _plain_update_needrun(dag)

    dag._needrun.update(restoring)
    for job in dag._needrun:
        dag._n_until_ready[job] = len(dag._needrun.intersection(dag.dependencies[job]))
    dag._len = len(dag._finished | dag._needrun)


def _find_restoring_jobs(dag: Any) -> dict[Any, list[Any]]:
    """Return the jobs that are not due, and whose absent files are wanted or needed, each with those files."""
    idle = {job for job in dag.jobs if not dag.needrun(job) and not dag.finished(job)}
    restoring = {job for job in idle if _has_wanted_files(dag, job)}
    pending = [*dag._needrun, *restoring]
    while pending:
        job = pending.pop()
        makers = {maker for maker in dag.dependencies[job] if maker in idle and _reads_absent_files(dag, job, maker)}
        pending += makers - restoring
        restoring |= makers
    return {job: [path for path in job.output if path in _absent(dag)] for job in restoring}


def _has_wanted_files(dag: Any, job: Any) -> bool:
    return any(_absent(dag)[path].wanted for path in job.output if path in _absent(dag))


def _reads_absent_files(dag: Any, job: Any, maker: Any) -> bool:
    return not _only_waits(job) and not _absent(dag).keys().isdisjoint(dag.dependencies[job][maker])


# ---- Skipping the jobs that only followed another ----


async def _finish(dag: Any, job: Any, *arguments: Any, **options: Any) -> bool:
    """Finish a job, and with it those that only followed it, if it has made the same results again.

    Return whether further jobs have become ready, as Snakemake's own method does.
    """
    some_are_ready = await _finish_one(dag, job, *arguments, **options)
    workflow = dag.workflow
    nothing_ran = workflow.dryrun or workflow.touch or workflow.remote_execution_settings.immediate_submit
    if nothing_ran or not workflow.is_main_process:
        return some_are_ready

    audit = new_audit(workflow)
    finished = list(job) if job.is_group() else [job]
    while finished:
        for follower in dag.depending[finished.pop()]:
            if follower in dag.ready_jobs and _can_be_skipped(dag, audit, follower):
                dag.register_running({follower})
                some_are_ready |= await _finish_one(dag, follower, *arguments, **options)
                dag._len -= 1  # the total of the progress lines
                finished.append(follower)
    return some_are_ready


async def _finish_one(dag: Any, job: Any, *arguments: Any, **options: Any) -> bool:
    """Snakemake readies no job after one that `--until` names, but under `--until train` a training follows another."""
    some_are_ready: bool = await _plain_finish(dag, job, *arguments, **options)
    if job.is_group() or not is_study_job(job) or not dag.in_until(job):
        return some_are_ready
    followers = [follower for follower in dag.depending[job] if dag.needrun(follower)]
    for follower in followers:
        dag._n_until_ready[follower] -= 1
    return bool(dag.update_ready(followers)) or some_are_ready


def _can_be_skipped(dag: Any, audit: Audit, ready_job: Any) -> bool:
    """Say whether a job is current, and has no absent files that are wanted or that a later job may still need."""

    def is_pending(job: Any) -> bool:
        return bool(dag.needrun(job) and not dag.finished(job))

    @cache
    def may_change(job: Any) -> bool:
        return is_pending(job) and (not _is_current(dag, audit, job) or any(map(may_change, dag.dependencies[job])))

    @cache
    def must_restore(job: Any) -> bool:
        readers = [later for later in dag.depending[job] if is_pending(later) and _reads_absent_files(dag, later, job)]
        return _has_wanted_files(dag, job) or any(may_change(reader) or must_restore(reader) for reader in readers)

    return _is_current(dag, audit, ready_job) and not must_restore(ready_job)


def _is_current(dag: Any, audit: Audit, job: Any) -> bool:
    """Snakemake has not looked for its own reasons in a job that follows another, so they are asked for here."""
    if not is_study_job(job) or find_missing(job, _absent(dag)):
        return False
    if _is_forced(dag, job) or _environment_changed(dag.workflow, job):
        return False
    try:
        return not audit.find_changes(job)
    except InputError:
        return False  # The job runs, and reports the error.


def _is_forced(dag: Any, job: Any) -> bool:
    return dag.reason(job).forced or job.rule in dag.forcerules or not dag.forcefiles.isdisjoint(job.output)


def _environment_changed(workflow: Any, job: Any) -> bool:
    if RerunTrigger.SOFTWARE_ENV not in workflow.rerun_triggers or not workflow.persistence.has_metadata(job):
        return False
    return any(workflow.persistence.software_stack_changed(job))


# ---- The patches ----

_plain_update_needrun = DAG.update_needrun
_plain_finish = DAG.finish
_plain_input_changed = PersistenceBase.input_changed
_plain_missing_output = Job.missing_output
_plain_output_mintime = Job.output_mintime.fget
_plain_shellcmd = Job.shellcmd.fget

DAG.update_needrun = _update_needrun
DAG.finish = _finish
PersistenceBase.input_changed = _input_changed
Job.missing_output = _missing_output
Job.output_mintime = property(_output_mintime)
Job.shellcmd = property(_shellcmd)
JobScheduler._schedule_reevalutation = _wake_later
