from types import SimpleNamespace

import psutil
import pytest

from pronounlab.models import host
from pronounlab.models.memory import LEAST_RECORDINGS, host_budgets

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with 100 GB, of which 80 are free, and a function that writes its control groups' files."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100 * GB, available=80 * GB))
    monkeypatch.setattr(host, "held_bytes", lambda: GB)
    monkeypatch.setattr(host, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "GROUPS", tmp_path)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


def test_with_no_groups_the_machine_counts(machine):
    assert host.find_host_memory() == (100 * GB, 80 * GB)


def test_the_limit_of_a_group_above_counts_and_cached_files_are_free(machine):
    machine({"own": "0::/job/step", "job/step/memory.max": "max", "job/memory.max": 16 * GB})
    machine({"job/memory.current": 15 * GB, "job/memory.stat": f"anon 1\nactive_file {GB}\ninactive_file {8 * GB}"})
    assert host.find_host_memory() == (16 * GB, 10 * GB)


def test_a_container_shows_its_group_of_version_1_as_the_root(machine):
    machine({"own": "5:cpu,cpuacct:/other\n4:memory:/docker/abc", "memory/memory.limit_in_bytes": 8 * GB})
    machine({"memory/memory.usage_in_bytes": 3 * GB, "memory/memory.stat": f"total_inactive_file {GB}"})
    assert host.find_host_memory() == (8 * GB, 6 * GB)


@pytest.mark.parametrize(
    "variables", [{"SLURM_MEM_PER_NODE": "4096"}, {"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "4"}]
)
def test_an_allocation_counts_without_a_group(machine, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert host.find_host_memory() == (2**32, 2**32 - GB)


@pytest.mark.parametrize("jobs", [1, 2, 4])
def test_all_jobs_budgets_together_fit_what_is_free_and_use_much_of_it(jobs):
    assert 12 * GB < jobs * sum(host_budgets(24 * GB, jobs)) < 20 * GB
    assert host_budgets(-GB, jobs).recordings == LEAST_RECORDINGS
