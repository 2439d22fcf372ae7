"""The machine that a local run would use, and the precision in which a model suits it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.errors import InputError
from pronounlab.models.catalogue import Shape
from pronounlab.models.host import find_host_memory
from pronounlab.models.memory import CPU_MEMORY, MEGABYTE, SIZES
from pronounlab.settings import Precision

#: Without one of these files of a driver, there is no GPU: NVIDIA's, AMD's, and that of Linux under Windows.
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
#: A program that prints the bytes of all GPUs that torch can use, and whether they compute in bfloat16.
DESCRIBE_GPUS = """
import json, torch
cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
memory = sum(torch.cuda.get_device_properties(card).total_memory for card in cards)
print(json.dumps([memory, memory > 0 and torch.cuda.is_bf16_supported(including_emulation=False)]))
"""
#: Below so many parameters, float32 is cheap on a GPU too.
SMALL_MODEL = 1e9
#: A model needs so many times its weights' memory, and beside that what its passes hold.
WEIGHTS_MARGIN = 1.2


class Machine(NamedTuple):
    """The device that models run on."""

    device: str  # cpu or cuda
    memory: float  # bytes, of all visible GPUs together or else of the host; infinite where it is unknown
    fast_bfloat16: bool


#: GPUs that cannot be seen from here, such as a cluster's from its login node.
UNSEEN_GPUS = Machine("cuda", memory=float("inf"), fast_bfloat16=True)


def find_machine(device: str = "auto") -> Machine:
    """Describe the device that a profile's `device` stands for here: `auto`, `cpu` or `cuda`."""
    gpus = None if device == "cpu" else _find_gpus()
    if gpus:
        return gpus
    if device == "cuda":
        return UNSEEN_GPUS
    return Machine("cpu", memory=find_host_memory().limit, fast_bfloat16=False)


def read_disk_limit(resources: Any) -> float | None:
    """Return the bytes that a profile's `default-resources` give the shared recordings, or None if they do not say."""
    megabytes = resources.get("recording_disk_mb")
    if megabytes is None:
        return None
    if not str(megabytes).isdecimal():
        raise InputError(
            f"profile: recording_disk_mb: should be a whole number of megabytes, or 0 to keep nothing, not {megabytes}."
        )
    return int(megabytes) * MEGABYTE


def has_room(machine: Machine, shape: Shape, precision: Precision) -> bool:
    """Say whether the model's weights and its passes fit the machine's memory."""
    return WEIGHTS_MARGIN * shape.parameters * SIZES[precision] + sum(CPU_MEMORY) <= machine.memory


def choose_precision(shape: Shape, machine: Machine) -> Precision:
    """Choose float32, unless it has no room, or the model is large and the machine is faster in bfloat16."""
    if machine.fast_bfloat16 and shape.parameters >= SMALL_MODEL:
        return "bfloat16"
    return "float32" if has_room(machine, shape, "float32") else "bfloat16"


def _find_gpus() -> Machine | None:
    """Ask torch in a process of its own, since planning must not import it."""
    if not any(Path(driver).exists() for driver in GPU_DRIVERS):
        return None
    answer = subprocess.run([sys.executable, "-c", DESCRIBE_GPUS], capture_output=True, text=True, check=False)
    if answer.returncode != 0:
        return None
    memory, fast_bfloat16 = json.loads(answer.stdout.splitlines()[-1])
    return Machine("cuda", memory, fast_bfloat16) if memory else None
