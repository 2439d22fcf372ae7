"""What the status check makes of the answers of `squeue` and `sacct`."""

import asyncio
import os
from types import SimpleNamespace

import pytest
from snakemake_executor_plugin_slurm import Executor

from pronounlab.progress import DONE
from pronounlab.study import slurm

DOWN = "echo 'error: Unable to contact slurm controller' >&2; exit 1"
NO_DATABASE = "echo 'Slurm accounting storage is disabled' >&2; exit 1"
SILENT = "true"
WATCHED = "watched"


def says(*lines):
    return "; ".join(f"echo '{line}'" for line in lines)


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Return a function that checks the job 7 once, beside commands with the given bodies."""
    monkeypatch.setenv("PATH", str(tmp_path))
    log = tmp_path / "job.log"
    job = SimpleNamespace(external_jobid="7", aux={"slurm_logfile": tmp_path / "7.log"}, job=SimpleNamespace(log=[log]))

    def check_once(squeue, sacct, scontrol=SILENT):
        for name, body in {"squeue": squeue, "sacct": sacct, "scontrol": scontrol}.items():
            if body:
                (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
                (tmp_path / name).chmod(0o755)
        outcomes = []
        settings = SimpleNamespace(init_seconds_before_status_checks=40, keep_successful_logs=False)
        executor = SimpleNamespace(
            workflow=SimpleNamespace(executor_settings=settings),
            run_uuid="run",
            _submitted_job_clusters=set(),
            report_job_success=lambda _: outcomes.append("done"),
            report_job_error=lambda _, msg, aux_logs: outcomes.append(msg),
        )

        async def watch():
            async for _ in Executor.check_active_jobs(executor, [job]):
                outcomes.append(WATCHED)

        asyncio.run(watch())
        (outcome,) = outcomes
        return outcome

    return check_once


@pytest.mark.parametrize(
    ("squeue", "sacct", "expected"),
    [
        (SILENT, says("7|CANCELLED by 0"), "was cancelled"),
        (SILENT, says("7|COMPLETED"), "done"),
        (SILENT, says("7|TIMEOUT", "7.batch|CANCELLED", "7.extern|COMPLETED"), "ran out of time"),
        (SILENT, says("7|NODE_FAIL", "7|COMPLETED"), "done"),
        (SILENT, says("17|FAILED"), WATCHED),
        (SILENT, DOWN, WATCHED),
        (DOWN, DOWN, WATCHED),
        (DOWN, says("7|OUT_OF_MEMORY"), "ran out of memory"),
        (DOWN, says("7|PREEMPTED"), WATCHED),
        (says("7|PENDING"), says("7|NODE_FAIL"), WATCHED),
        (says("7|NODE_FAIL"), says("7|NODE_FAIL"), "lost its node"),
        (says("7|COMPLETED"), says("7|RUNNING"), "done"),
        (says("7|COMPLETED"), NO_DATABASE, "done"),
        (says("7|CANCELLED"), None, "was cancelled"),
        (says("CLUSTER: north", "7|RUNNING"), NO_DATABASE, WATCHED),
    ],
)
def test_the_controller_decides_and_then_the_database(check, squeue, sacct, expected):
    assert expected in check(squeue, sacct)


def test_a_preempted_job_is_requeued_or_else_fails(check, tmp_path):
    assert check(says("7|PREEMPTED"), SILENT, scontrol=f'echo "$@" >{tmp_path}/asked') == WATCHED
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    assert "could not be requeued" in check(says("7|PREEMPTED"), SILENT, scontrol=DOWN)


@pytest.mark.parametrize("sacct", [NO_DATABASE, says("7|RUNNING")])
def test_a_job_that_slurm_has_forgotten_goes_by_its_log_of_this_run(check, tmp_path, monkeypatch, sacct):
    monkeypatch.setattr(slurm, "ACCOUNTING_LAG", 0)
    monkeypatch.setattr(slurm, "STARTED", 1000)
    log = tmp_path / "job.log"
    assert "no longer known" in check(SILENT, sacct)
    log.write_text("train\n  step 3\n")
    assert "no longer known" in check(SILENT, sacct)
    assert check(DOWN, sacct) == WATCHED
    log.write_text(f"train\n{DONE} 4.0 s\n")
    assert check(SILENT, sacct) == "done"
    os.utime(log, (999, 999))
    assert "no longer known" in check(SILENT, sacct)
