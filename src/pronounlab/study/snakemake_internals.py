"""All that reaches past Snakemake's public interface, and the reason why its minor version is pinned.

Importing this module patches four members of Snakemake's classes, at the end of the file:

- `DAG.update_needrun`, so that a job runs if `staleness` finds it stale;
- `Job.output_mintime`, so that it never runs because of its files' times;
- `DAG.finish`, so that it is skipped if the job before it has made the same results again;
- `Job.shellcmd`, for speed alone.

The patch to the Slurm plugin is in `slurm`.
"""

import math
import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.persistence import ParamsChange
from snakemake.settings.types import RerunTrigger

from pronounlab.errors import InputError, reported
from pronounlab.files.records import MISSING, UNRECORDED, Changes
from pronounlab.progress import note
from pronounlab.study.rules import JobRule, is_study_job, rule_of
from pronounlab.study.staleness import FOLLOWS, Audit, LinkedJob, has_outputs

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
        return MISSING
    if reason.software_stack_changed:
        return "conda environment changed"
    return " and ".join(job.dag.stale_jobs.get(job, [FOLLOWS]))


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


# ---- Running jobs in threads ----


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


# ---- Deciding which jobs run ----


async def _update_needrun(dag: Any, create_inventory: bool = False) -> None:
    """Give Snakemake our reasons before it looks for its own. It then adds the jobs that follow from them."""
    is_first_planning = create_inventory and dag.workflow.is_main_process
    if is_first_planning:
        _mark_stale_jobs(dag)
    await _plain_update_needrun(dag, create_inventory)


def _mark_stale_jobs(dag: Any) -> None:
    workflow = dag.workflow
    with reported():
        dag.stale_jobs = new_audit(workflow).find_stale_jobs(jobs_in_order(workflow))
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


# ---- Skipping the jobs that only followed another ----


async def _finish(dag: Any, job: Any, *arguments: Any, **options: Any) -> bool:
    """Finish a job, and with it those that only followed it, if it has made the same results again.

    Return whether further jobs have become ready, as Snakemake's own method does.
    """
    some_are_ready: bool = await _plain_finish(dag, job, *arguments, **options)
    workflow = dag.workflow
    nothing_ran = workflow.dryrun or workflow.touch or workflow.remote_execution_settings.immediate_submit
    if nothing_ran or not workflow.is_main_process:
        return some_are_ready

    audit = new_audit(workflow)
    finished = list(job) if job.is_group() else [job]
    while finished:
        for follower in dag.depending[finished.pop()]:
            if follower in dag.ready_jobs and _is_current(dag, audit, follower):
                dag.register_running({follower})
                some_are_ready |= await _plain_finish(dag, follower, *arguments, **options)
                dag._len -= 1  # the total of the progress lines
                finished.append(follower)
    return some_are_ready


def _is_current(dag: Any, audit: Audit, job: Any) -> bool:
    """Snakemake has not looked for its own reasons in a job that follows another, so they are asked for here."""
    if not is_study_job(job) or not has_outputs(job):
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
_plain_output_mintime = Job.output_mintime.fget
_plain_shellcmd = Job.shellcmd.fget

DAG.update_needrun = _update_needrun
DAG.finish = _finish
Job.output_mintime = property(_output_mintime)
Job.shellcmd = property(_shellcmd)
