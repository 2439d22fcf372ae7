"""Finding out how Slurm's jobs have ended. Importing this replaces the status check of Snakemake's Slurm plugin.

The plugin's own check can wait for ever: it does not know `CANCELLED by 0`, forgets every job when a poll fails,
needs an accounting database, and expects Slurm to requeue each job that was preempted or lost its node.

Here the controller is asked first, with `squeue`, because it never lags. It forgets a job some minutes after its end.
For such a job the accounting database is asked, with `sacct`, and where that has no answer, the job's log decides.
"""

import shlex
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_executor_plugin_slurm import Executor
from snakemake_executor_plugin_slurm.job_status_query import query_job_status_sacct

from pronounlab.progress import DONE, note

COMPLETED = "COMPLETED"
PREEMPTED = "PREEMPTED"
FORGOTTEN = "FORGOTTEN"  # no state of Slurm's
#: What happened to a job that has ended in each of these states.
FAILURES = {
    "BOOT_FAIL": "could not be started on its node",
    "CANCELLED": "was cancelled",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory",
    "TIMEOUT": "ran out of time",
    PREEMPTED: "was preempted, and could not be requeued",
    FORGOTTEN: "is no longer known to Slurm, and its log does not say that it finished",
}
ACCOUNTING_LAG = 600  # seconds that the database may take to learn the end of a job that the controller has forgotten
COMMAND_SECONDS = 60  # that one of Slurm's commands may take
STARTED = time.time()

#: Slurm's state of each job, by the job's id.
States = dict[str, str]


async def check_active_jobs(executor: Any, jobs: Sequence[Any]) -> AsyncIterator[Any]:
    """Report each job that has ended to Snakemake, and yield the others, which are checked again later."""
    settings = executor.workflow.executor_settings
    executor.next_seconds_between_status_checks = settings.init_seconds_before_status_checks
    states = find_states(executor, jobs) if jobs else {}
    for job in jobs:
        state = states.get(job.external_jobid)
        log = job.aux["slurm_logfile"]
        if state == COMPLETED:
            executor.report_job_success(job)
            if not settings.keep_successful_logs:
                with suppress(OSError):
                    log.unlink()
        elif state in FAILURES:
            message = f"Slurm's job {job.external_jobid} {FAILURES[state]}. "
            executor.report_job_error(job, msg=message, aux_logs=[str(log)])
        else:
            yield job


def find_states(executor: Any, jobs: Sequence[Any]) -> States:
    """Return the states of the jobs, without those of which nothing can be said yet."""
    queued = ask_controller(executor.run_uuid, sorted(executor._submitted_job_clusters))
    missing = [job for job in jobs if job.external_jobid not in (queued or {})]
    accounted = ask_accounting(executor.run_uuid) if missing else {}
    if queued is None:
        note("Warning: squeue does not answer. Jobs that may still be running are checked again later.")
        # Only the controller knows whether a job that was interrupted is back in the queue.
        return {job_id: state for job_id, state in (accounted or {}).items() if state not in (PREEMPTED, "NODE_FAIL")}

    states = {job.external_jobid: _state_after_queue(job, accounted) for job in missing}
    for job in jobs:
        state = queued.get(job.external_jobid)
        if state == PREEMPTED and _requeue(job.external_jobid):
            state = "PENDING"
        if state:
            states[job.external_jobid] = state
            job.aux.pop("missing_since", None)
    return states


def ask_controller(run_name: str, clusters: Sequence[str]) -> States | None:
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", "--format=%i|%T", "--name", run_name]
    if clusters:
        command.append(f"--clusters={','.join(clusters)}")
    return _read_states(_run(command))


def ask_accounting(run_name: str) -> States | None:
    """Return None if the database is down, or if the site has none."""
    return _read_states(_run(shlex.split(query_job_status_sacct(run_name))))


def _state_after_queue(job: Any, accounted: States | None) -> str:
    """Return the state of a job that the controller does not list."""
    state = (accounted or {}).get(job.external_jobid)
    if state == COMPLETED or state in FAILURES:
        return state
    if _log_says_done(job.job):
        return COMPLETED
    missing_since = job.aux.setdefault("missing_since", time.monotonic())
    return FORGOTTEN if time.monotonic() - missing_since >= ACCOUNTING_LAG else "COMPLETING"


def _log_says_done(job: Any) -> bool:
    """A log from before this run proves nothing: the job may have been cancelled before it started."""
    try:
        logs = [Path(log) for log in job.log]
        last_lines = [log.read_text(encoding="utf-8").splitlines()[-1] for log in logs]
        are_recent = all(log.stat().st_mtime > STARTED for log in logs)
    except (OSError, IndexError, UnicodeDecodeError):
        return False
    return bool(logs) and are_recent and all(line.startswith(DONE) for line in last_lines)


def _requeue(job_id: str) -> bool:
    """Some sites cancel a preempted job. Putting it back into the queue uses none of its retries."""
    if _run(["scontrol", "requeue", job_id]) is None:
        return False
    note(f"Slurm's job {job_id} was preempted. It goes back into the queue.")
    return True


def _read_states(output: str | None) -> States | None:
    """Read lines such as `7|CANCELLED by 0`. Of several records of a requeued job, the last is the newest."""
    if output is None:
        return None
    states = {}
    for line in output.splitlines():
        job_id, separator, state = line.strip().partition("|")
        if separator:
            states[job_id] = state.partition(" ")[0]
    return states


def _run(command: Sequence[str]) -> str | None:
    """Return what one of Slurm's commands prints, or None if it fails, hangs or is not installed."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, errors="replace", timeout=COMMAND_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None


Executor.check_active_jobs = check_active_jobs
