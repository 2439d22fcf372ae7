"""How much of the host's memory this process can still take, on a workstation, in a container or under Slurm."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

MEBIBYTE = 2**20
#: This lists the process's control groups, through which containers and Slurm limit its memory.
OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


class HostMemory(NamedTuple):
    """Bytes, without the files that the system caches, since it gives those up when memory is needed."""

    limit: float
    free: float


class _GroupFiles(NamedTuple):
    """Where one version of Linux's control groups keeps a group's numbers."""

    root: str
    limit: str
    usage: str
    cached: tuple[str, ...]  # the entries of memory.stat that count cached files


_VERSION_1 = _GroupFiles(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", cached=("total_active_file", "total_inactive_file")
)
_VERSION_2 = _GroupFiles("", "memory.max", "memory.current", cached=("active_file", "inactive_file"))


def find_host_memory() -> HostMemory:
    """Return the least that the machine, any of the process's control groups, and its Slurm allocation allow."""
    machine = psutil.virtual_memory()
    bounds = [HostMemory(machine.total, machine.available), *_read_groups(), *_read_allocation()]
    return HostMemory(limit=min(bound.limit for bound in bounds), free=min(bound.free for bound in bounds))


def held_bytes() -> int:
    """Return the memory that this process holds, without the files that it maps."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def _read_groups() -> Iterator[HostMemory]:
    """Yield the memory of each group that has a limit, from the process's own up to the root."""
    lines = OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", maxsplit=2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files = _VERSION_1 if controllers else _VERSION_2
        group = Path(name.lstrip("/"))
        for level in [group, *group.parents]:
            # A container does not show every level, and a group with no limit has the word `max` for one.
            with suppress(OSError, ValueError):
                yield _read_group(GROUPS / files.root / level, files)


def _read_group(folder: Path, files: _GroupFiles) -> HostMemory:
    limit = int((folder / files.limit).read_text())
    usage = int((folder / files.usage).read_text())
    statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    cached = sum(int(statistics.get(name, 0)) for name in files.cached)
    return HostMemory(limit, free=limit - usage + cached)


def _read_allocation() -> Iterator[HostMemory]:
    """Yield the memory that Slurm has granted, if any. Some clusters enforce it without control groups."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE") or 0)
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU") or 0)
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE") or 1)
    limit = (per_node or per_cpu * cpus) * MEBIBYTE
    if limit:
        yield HostMemory(limit, free=limit - held_bytes())
