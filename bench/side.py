"""Times one side of one workload, in a process of its own so that no other side adds to its peak memory."""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.workloads import DEVICE, PRECISION, Inputs
from pronounlab.models.kernels import use_fast_kernels

os.environ["USE_HUB_KERNELS"] = "NO"  # no side runs code from the hub
WARM_UP = 0.1  # the proportion of the rows that run first, untimed
MATRIX_SIZE = {"cpu": 2048, "cuda": 8192}[DEVICE]
PRODUCTS = 8  # that are timed with each kernel


class Prepared(NamedTuple):
    """One side's way to do a workload, ready to be timed."""

    run: Callable[[], Any]  # gives the answers
    share: float = 1  # the proportion of the workload that `run` does, where all of it would take too long
    once: Callable[[], object] | None = None  # the part of `run` that the whole workload would also do only once
    operations: float | None = None  # that no exact method can avoid


class Timing(NamedTuple):
    seconds: float
    answers: Any


class SideResult(NamedTuple):
    """What a side's process hands back."""

    seconds: list[float]  # of each run, extrapolated to the whole workload
    peak_mb: float
    share: float
    operations: float | None
    rates: list[float]  # the machine's best operations per second beside each run, if `operations` are known
    answers: Any


def timed(run: Callable[[], Any]) -> Timing:
    started = time.perf_counter()
    answers = run()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return Timing(time.perf_counter() - started, answers)


def matrix_rate() -> float:
    """Measure the most operations per second in a product of large matrices, with either of the CPU's kernels."""
    dtype = getattr(torch, PRECISION)
    layer = torch.nn.Linear(MATRIX_SIZE, MATRIX_SIZE, bias=False, device=DEVICE, dtype=dtype).requires_grad_(False)
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=DEVICE, dtype=dtype)

    def best_seconds() -> float:
        return min(timed(lambda: layer(matrix)).seconds for _ in range(PRODUCTS))

    with_usual_kernel = best_seconds()
    use_fast_kernels(layer)
    return 2 * MATRIX_SIZE**3 / min(with_usual_kernel, best_seconds())


def host_peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def time_workload(module: str, workload: str, folder: Path, scale: float, runs: int) -> SideResult:
    side = importlib.import_module(f"bench.sides.{module}")
    model = side.load(Inputs(folder, scale=1))
    prepare = getattr(side, workload)
    if runs > 1:  # a single run is for a model so slow that starting cold does not show
        prepare(model, Inputs(folder, WARM_UP * min(1, scale))).run()

    prepared = prepare(model, Inputs(folder, scale))
    seconds = []
    rates = []
    for _ in range(runs):
        if prepared.operations:  # beside each run, because a shared machine's speed drifts
            rates.append(matrix_rate())
        fixed = timed(prepared.once).seconds if prepared.once else 0
        timing = timed(prepared.run)
        seconds.append(fixed + (timing.seconds - fixed) / prepared.share)

    peak_mb = torch.cuda.max_memory_allocated() / 1e6 if torch.cuda.is_available() else host_peak_mb()
    answers = np.asarray(timing.answers).tolist()
    return SideResult(seconds, peak_mb, prepared.share, prepared.operations, rates, answers)


def main(module: str, workload: str, folder: str, scale: str, runs: str, output: str) -> None:
    result = time_workload(module, workload, Path(folder), float(scale), int(runs))
    Path(output).write_text(json.dumps(result._asdict()))


if __name__ == "__main__":
    main(*sys.argv[1:])
