"""Handing jobs to worker processes, and keeping their logs."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from pronounlab.files.digests import digest_value
from pronounlab.files.records import Step
from pronounlab.locations import PACKAGE
from pronounlab.progress import DONE, note

ARGUMENTS = ["-m", "pronounlab.experiments.worker"]
THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
HEARTBEAT = 2.0  # seconds between two touches of a running job's log

#: By threads, and by whether they hold a model. So no more hold one than the profile lets run at a time.
_idle: defaultdict[tuple[int, bool], list["subprocess.Popen[str]"]] = defaultdict(list)


def in_worker(step: Step, threads: int) -> Iterator[str]:
    """Run the job, and yield the lines that it prints. A worker whose job fails has ended."""
    idle = _idle[threads, bool(step.loading)]
    try:
        worker = idle.pop()
    except IndexError:
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        environment = os.environ | dict.fromkeys(THREADS, str(threads))
        worker = subprocess.Popen([sys.executable, *ARGUMENTS], env=environment, errors="replace", **pipes)
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):
        print(json.dumps(step.model_dump(mode="json")), file=worker.stdin, flush=True)
    for line in worker.stdout:
        yield line.rstrip("\n")
        if line.startswith(DONE):
            idle.append(worker)
            return
    if worker.wait() < 0:
        yield f"Error: the job was ended by {signal.Signals(-worker.returncode).name}. It may have run out of memory."


def in_environment(step: Step) -> str:
    """The command for a conda environment, which has the libraries, and gets this very package by a link."""
    link = Path(".snakemake", "pronounlab", digest_value(PACKAGE), "pronounlab").absolute()
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(PACKAGE)
    return shlex.join(["env", f"PYTHONPATH={link.parent}", "python", *ARGUMENTS, step.model_dump_json()])


def keep_log(step: Step, lines: Iterable[str], log: Path) -> bool:
    """Returns whether the job is done. While it runs, its log's time moves on, which `status` looks for."""
    title, line, ended = " ".join([step.rule, *map("=".join, step.wildcards.items())]), "", threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT):
            log.touch()

    with log.open("w", encoding="utf-8") as file:
        threading.Thread(target=beat, daemon=True).start()
        try:
            for line in chain([title], lines):
                print(line, file=file, flush=True)
                note(line)
        finally:
            ended.set()
    return line.startswith(DONE)
