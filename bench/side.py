"""Times one side of one workload, in a process of its own so that its peak memory is its own."""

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

from bench.workloads import DEVICE, PRECISION, Given
from pronounlab.models.kernels import use_fast_kernels

os.environ["USE_HUB_KERNELS"] = "NO"  # no side runs code from the hub
WARM_UP = 0.1  # of the rows


class Work(NamedTuple):
    run: Callable[[], Any]  # gives the answers
    share: float = 1  # of the workload that `run` does, where all of it would take too long
    once: Callable[[], object] | None = None  # what `run` repeats and the whole would do only once
    operations: float | None = None  # that cannot be avoided


def seconds(run: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    answers = run()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, answers


def matrix_rate() -> float:
    """The best of several products of large matrices, in operations a second, with either of the CPU's kernels."""
    size, dtype, times = 2048 if DEVICE == "cpu" else 8192, getattr(torch, PRECISION), []
    layer = torch.nn.Linear(size, size, bias=False, device=DEVICE, dtype=dtype).requires_grad_(False)
    x = torch.randn(size, size, device=DEVICE, dtype=dtype)
    for _ in range(2):
        times += [seconds(lambda: layer(x))[0] for _ in range(8)]
        use_fast_kernels(layer)
    return 2 * size**3 / min(times)


def main(module: str, workload: str, folder: str, scale: str, runs: str, output: str) -> None:
    side = importlib.import_module(f"bench.sides.{module}")
    model, prepare = side.load(Given(Path(folder), 1)), getattr(side, workload)
    if int(runs) > 1:  # a single run is for a model so slow that starting cold does not show
        prepare(model, Given(Path(folder), WARM_UP * min(1, float(scale)))).run()
    work, times, rates = prepare(model, Given(Path(folder), float(scale))), [], []
    for _ in range(int(runs)):
        if work.operations:  # beside each run, because a shared machine's speed drifts
            rates.append(matrix_rate())
        fixed = seconds(work.once)[0] if work.once else 0
        taken, answers = seconds(work.run)
        times.append(fixed + (taken - fixed) / work.share)
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else on_host
    result = {"seconds": times, "peak_mb": peak / 1e6, "share": work.share, "operations": work.operations}
    Path(output).write_text(json.dumps(result | {"rates": rates, "answers": np.asarray(answers).tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
