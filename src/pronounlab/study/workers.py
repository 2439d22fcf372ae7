"""Handing jobs to worker processes, and keeping their logs."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.exceptions import WorkflowError
from snakemake.shell import shell

from pronounlab.files.digests import digest_value
from pronounlab.files.heartbeat import heartbeat
from pronounlab.files.records import Step
from pronounlab.locations import PACKAGE
from pronounlab.progress import DONE, note
from pronounlab.settings import THREAD_VARIABLES
from pronounlab.study.fingerprint import fingerprint
from pronounlab.study.machine import read_disk_limit

WORKER_ARGUMENTS = ["-m", "pronounlab.experiments.worker"]
#: Resources that a profile may set, and that reach the engine. None of them changes a result.
MACHINE_RESOURCES = ("device", "batch_size", "recording_mb")
HEARTBEAT = 2.0  # seconds between two touches of a running job's log, by which `status` tells it from a dead job


class WorkerKind(NamedTuple):
    """A worker takes only jobs of one kind. So no more workers hold a model than `model_jobs` lets run at a time."""

    threads: int
    holds_model: bool


_idle_workers: defaultdict[WorkerKind, list["subprocess.Popen[str]"]] = defaultdict(list)


def run_job(context: Mapping[str, Any], on_cluster: bool) -> None:
    """Run a job and write its log. `context` holds the locals of its rule's `run:` block."""
    rule = context["params"].job
    step = rule.step(context["rule"], context["wildcards"], context["input"], context["output"])
    step.machine = _read_machine(context["resources"], on_cluster)
    if rule.work and not on_cluster:
        step.machine["model_jobs"] = rule.plan.model_jobs.count_at_once(context["threads"])
    if rule.work and rule.plan.work(rule, context["wildcards"]).shared:
        step.machine["store"] = _describe_store(context["resources"])

    if context["conda_env"] or context["container_img"]:
        # Snakemake's `shell` enters the environment. The log's last line tells of a failure, and not the exit status.
        lines = shell("{command} 2>&1 || true", command=_command_in_environment(step), iterable=True, **context)
    else:
        lines = _run_in_worker(step, context["threads"])

    log = context["log"][0]
    last_line = _write_log(step, lines, Path(log))
    if not last_line.startswith(DONE):
        raise WorkflowError(f"The job has failed. See {log}.")


def _read_machine(resources: Any, on_cluster: bool) -> dict[str, Any]:
    machine = {key: resources.get(key) for key in MACHINE_RESOURCES if resources.get(key) is not None}
    if on_cluster and machine.get("device", "auto") == "auto":
        machine["device"] = "cuda"  # The job has asked for GPUs, and must not fall back on a CPU.
    return machine


def _describe_store(resources: Any) -> dict[str, Any] | None:
    """Return what a worker must know to share recordings, or None if the profile gives them no room."""
    limit = read_disk_limit(resources)
    return None if limit == 0 else {"limit": limit, "code": fingerprint("engine.loading")}


def _run_in_worker(step: Step, threads: int) -> Iterator[str]:
    """Run the job, and yield the lines that it prints. A worker whose job fails has ended, and any other is kept."""
    idle = _idle_workers[WorkerKind(threads, holds_model=bool(step.loading))]
    try:
        worker = idle.pop()  # without looking first, since another thread may take the last one meanwhile
    except IndexError:
        worker = _start_worker(threads)
    assert worker.stdin and worker.stdout

    with suppress(BrokenPipeError):
        print(json.dumps(step.model_dump(mode="json")), file=worker.stdin, flush=True)
    for line in worker.stdout:
        yield line.rstrip("\n")
        if line.startswith(DONE):
            idle.append(worker)
            return

    status = worker.wait()
    if status < 0:
        yield f"Error: the job was ended by {signal.Signals(-status).name}. It may have run out of memory."


def _start_worker(threads: int) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, *WORKER_ARGUMENTS],
        env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def _command_in_environment(step: Step) -> str:
    """Return the job's command for a conda environment, which has the libraries, and gets this package by a link."""
    link = Path(".snakemake", "pronounlab", digest_value(PACKAGE), "pronounlab").absolute()
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(PACKAGE)
    return shlex.join(["env", f"PYTHONPATH={link.parent}", "python", *WORKER_ARGUMENTS, step.model_dump_json()])


def _write_log(step: Step, lines: Iterable[str], log: Path) -> str:
    """Write the job's title and its lines to the log and to the terminal, as they come. Return the last line."""
    wildcards = [f"{name}={value}" for name, value in step.wildcards.items()]
    title = " ".join([step.rule, *wildcards])
    with log.open("w", encoding="utf-8") as file, heartbeat(log, HEARTBEAT):
        for line in chain([title], lines):
            print(line, file=file, flush=True)
            note(line)
    return line
