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
from pronounlab.settings import THREAD_VARIABLES, Precision

BLOCK_SECONDS = 0.0006  # the least that a pass through a block takes, however few its tokens
OF_PEAK = 0.7  # the proportion of a CPU's best rate that a job is taken to reach
#: A program that prints the operations per second of a matrix product.
TIME_PRODUCT = """
import numpy, timeit
matrix = numpy.ones((1000, 1000), "float32")
print(2e9 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=8)))
"""


class Rates(NamedTuple):
    """The speeds of one GPU, or of one core."""

    origin: str
    operations: dict[str, float]  # per second, by kind of work
    bandwidth: float  # bytes of weights per second, in a pass that is all but empty
    factorising: float  # operations per second, in a step of a rotation
    loading: float  # bytes of weights per second
    budget: float  # bytes for recordings

    def seconds(self, work: Work, shape: Shape, precision: Precision) -> float:
        """Return the time of the work, without loading the model. A sharded model uses one card at a time."""
        operations = work.operations(shape)
        recorded_bytes = work.recorded * key_bytes(shape, SIZES[precision])
        if recorded_bytes > self.budget:
            not_kept = 1 - self.budget / recorded_bytes
            operations += not_kept * Work(work.kind, work.again).operations(shape)
        return operations / self.operations[work.kind] + self.other_seconds(work, shape, precision)

    def other_seconds(self, work: Work, shape: Shape, precision: Precision) -> float:
        """Return the time that does not grow with the tokens: of reading the weights at each step, and of rotations."""
        reading_weights = shape.block_parameters * SIZES[precision] / self.bandwidth
        step = max(reading_weights, shape.layers * BLOCK_SECONDS)
        factorisation = 2 / 3 * shape.width**3 / self.factorising
        return work.steps * step + work.factorisations * factorisation

    def loading_seconds(self, shape: Shape) -> float:
        return shape.parameters * shape.stored / self.loading


def _for_all_kinds(operations: float) -> dict[str, float]:
    return dict.fromkeys(get_args(Kind), operations)


_A100 = Rates(
    origin="assumed: 40% of an A100's peak",
    operations=_for_all_kinds(0.4 * 312e12),
    bandwidth=1e12,
    factorising=3e12,
    loading=5e8,
    budget=2e10,
)
_CORE = Rates(
    origin="assumed",
    operations=_for_all_kinds(50e9),
    bandwidth=8e9,
    factorising=15e9,
    loading=5e8,
    budget=1e9,
)
#: By device and precision.
ASSUMED = {
    ("cuda", "bfloat16"): _A100,
    ("cuda", "float32"): _A100._replace(
        origin="assumed: 75% of an A100's peak", operations=_for_all_kinds(0.75 * 19.5e12)
    ),
    ("cpu", "float32"): _CORE,
    ("cpu", "bfloat16"): _CORE._replace(operations=_for_all_kinds(40e9), bandwidth=2e9),
}


def find_rates(device: str, precision: str) -> Rates:
    """Return the rates that `selftest` has kept, or else assumed ones."""
    path = _rates_file(device, precision)
    if path.exists():
        return Rates(**read_metadata(path))
    assumed = ASSUMED[device, precision]
    if device != "cpu":
        return assumed
    # CPUs differ threefold, and the one that plans a study for a CPU mostly runs it too.
    speed = OF_PEAK * _time_one_core() / _CORE.operations["scoring"]
    return assumed._replace(
        origin=f"assumed: {OF_PEAK:.0%} of what this machine reaches in a matrix product",
        operations={kind: speed * rate for kind, rate in assumed.operations.items()},
    )


def keep_rates(rates: Rates, device: str, precision: str) -> Path:
    """Store measured rates where `find_rates` looks for them, and return that file."""
    path = _rates_file(device, precision)
    write_json(rates._asdict(), path)
    return path


def _time_one_core() -> float:
    """Measure the operations per second of a core, in a new process, because numpy's threads are fixed on import."""
    one_thread = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
    return float(subprocess.check_output([sys.executable, "-c", TIME_PRODUCT], env=one_thread))


def _rates_file(device: str, precision: str) -> Path:
    return cache_folder("rates") / f"{device}-{precision}.json"
