"""How fast a device does each kind of work: as `selftest` measured it, or else as we assume."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, get_args

from pronounlab.experiments.costs import Kind, Work
from pronounlab.files.artifacts import read_metadata, write_json
from pronounlab.files.digests import cache_folder
from pronounlab.models.catalogue import Shape
from pronounlab.models.memory import SIZES, key_bytes
from pronounlab.settings import Precision
from pronounlab.study.workers import THREADS

BLOCK_SECONDS = 0.0006  # the least that a pass through a block takes, however few its tokens
OF_PEAK = 0.7
PRODUCT = """
import numpy, timeit
x = numpy.ones((1000, 1000), "float32")
print(2e9 / min(timeit.repeat(lambda: x @ x, number=1, repeat=8)))
"""


class Rates(NamedTuple):
    """Of one GPU, or one core."""

    origin: str
    operations: dict[str, float]  # per second, by kind of work
    bandwidth: float  # bytes of weights per second, in a pass that is all but empty
    factorising: float  # operations per second, in a step of a rotation
    loading: float  # bytes of weights per second
    budget: float  # bytes for recordings

    def seconds(self, work: Work, shape: Shape, precision: Precision) -> float:
        """Without loading the model. A sharded one uses a card at a time."""
        size = SIZES[precision]
        kept = self.budget / max(1, work.recorded * key_bytes(shape, size))
        work = work._replace(tokens=work.tokens + work.again * max(0, 1 - kept))
        empty_pass = max(shape.block_parameters * size / self.bandwidth, shape.layers * BLOCK_SECONDS)
        rotating = work.factorisations * 2 / 3 * shape.width**3 / self.factorising
        return work.operations(shape) / self.operations[work.kind] + work.passes * empty_pass + rotating


def _assume(origin: str, operations: float, *others: float) -> Rates:
    return Rates(origin, dict.fromkeys(get_args(Kind), operations), *others)


ASSUMED = {
    ("cuda", "bfloat16"): _assume("assumed: 40% of an A100's peak", 0.4 * 312e12, 1e12, 3e12, 5e8, 2e10),
    ("cuda", "float32"): _assume("assumed: 75% of an A100's peak", 0.75 * 19.5e12, 1e12, 3e12, 5e8, 2e10),
    ("cpu", "float32"): _assume("assumed", 50e9, 8e9, 15e9, 5e8, 1e9),
    ("cpu", "bfloat16"): _assume("assumed", 40e9, 2e9, 15e9, 5e8, 1e9),
}


def find_rates(device: str, precision: str) -> Rates:
    if (path := _file(device, precision)).exists():
        return Rates(**read_metadata(path))
    assumed = ASSUMED[device, precision]
    if device != "cpu":
        return assumed
    # CPUs differ threefold, and the one that plans a study for a CPU mostly runs it too.
    one_thread = os.environ | dict.fromkeys(THREADS, "1")
    rate = OF_PEAK * float(subprocess.check_output([sys.executable, "-c", PRODUCT], env=one_thread))
    factor = rate / ASSUMED["cpu", "float32"].operations["scoring"]
    return assumed._replace(
        origin=f"assumed: {OF_PEAK:.0%} of what this machine reaches in a matrix product",
        operations={kind: factor * own for kind, own in assumed.operations.items()},
    )


def keep_rates(rates: Rates, device: str, precision: str) -> Path:
    write_json(rates._asdict(), path := _file(device, precision))
    return path


def _file(device: str, precision: str) -> Path:
    return cache_folder("rates") / f"{device}-{precision}.json"
