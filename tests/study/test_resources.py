import re
import shutil
import tomllib
from types import SimpleNamespace
from typing import get_args

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.errors import InputError
from pronounlab.experiments.costs import Kind, Pass, Run, SharedRows, Work
from pronounlab.locations import PROJECT
from pronounlab.models.catalogue import CATALOGUE
from pronounlab.study.disk import find_room
from pronounlab.study.resources import Cluster, ask_for, check_fit, read_site

LARGE = CATALOGUE["meta-llama/Llama-3.1-70B-Instruct"]


def request(kind, *arguments):
    return ask_for(Work(kind, [Pass(rows=1, tokens=3e6)]), *arguments)


@given(st.sampled_from(list(CATALOGUE.values())), st.sampled_from(get_args(Kind)), st.sampled_from([40, 80]))
def test_the_cards_hold_the_weights_and_a_retry_asks_for_more(shape, kind, gb):
    first, second = (request(kind, shape, "bfloat16", Cluster(gpu_memory_gb=gb, gpu_hours=99), n) for n in (1, 2))
    assert first.gpus * gb * 2**30 > first.gpu_gb * 1e9 > 2 * shape.parameters
    assert first.gpus <= second.gpus
    assert first.mem_mb < second.mem_mb
    assert first.runtime < second.runtime


def test_the_count_follows_the_model_the_card_the_precision_and_the_work():
    def gpus(name, kind, gb, precision="bfloat16"):
        return request(kind, CATALOGUE[name], precision, Cluster(gpu_memory_gb=gb)).gpus

    for name in ("meta-llama/Llama-3.1-70B-Instruct", "Qwen/Qwen2.5-72B-Instruct"):
        assert [gpus(name, "patching", gb) for gb in (80, 40)] == [2, 4]
    assert [gpus("Qwen/Qwen2.5-7B", "das", 40, precision) for precision in ("bfloat16", "float32")] == [1, 2]
    assert [gpus("allenai/OLMo-2-1124-13B-Instruct", kind, 40) for kind in ("patching", "das")] == [1, 2]


@pytest.fixture
def forecast(tmp_path, monkeypatch):
    """A function that estimates so many equal jobs on GPUs, under a profile's `default-resources`."""
    pytest.importorskip("snakemake")
    from pronounlab.study import estimate
    from pronounlab.study.dry_run import Planned

    monkeypatch.setattr(estimate, "default_resources", dict)
    run = Run(None, None, {}, CATALOGUE["Qwen/Qwen2.5-7B"], "bfloat16")

    def forecast_jobs(work, jobs, option=None, **profile):
        plan = SimpleNamespace(models=SimpleNamespace(downloads=lambda *_: {}), results=tmp_path, workflow=profile)
        job = Planned("train", "das", slug=None, reason="due", log=None, run=run, work=work)
        return estimate.estimate(plan, [job] * jobs, "cuda", Cluster(), recording_disk_mb=option)

    return forecast_jobs


def test_the_estimate_counts_the_saved_states_of_the_jobs_that_run_at_once(forecast):
    profile = yaml.safe_load((PROJECT / "profiles" / "slurm" / "config.yaml").read_text())
    work = Work("das", [Pass(rows=1)], stored=0, saved=1e9)
    assert forecast(work, jobs=3).total.disk == 3e9
    assert forecast(work, jobs=500).total.disk == profile["jobs"] * 1e9


def test_the_estimate_counts_shared_rows_once_as_far_as_the_store_has_room(forecast):
    recording = Pass(rows=1e6)
    rows = SharedRows("rows", alone=[recording], first=[recording], keys=1000, streams=0)
    work = Work("das", [recording], stored=0, shared=[rows])
    one_recording = forecast(work, jobs=1).total.gpu_hours - forecast(Work("das", []), jobs=1).total.gpu_hours
    nbytes = 1000 * 28 * 2 * 4 * 128 * 2  # tokens, layers, a key and a value, key heads, their size, bfloat16

    for megabytes, kept in [(100, 1), (20, 20e6 / nbytes), (0, 0)]:
        shared = forecast(work, jobs=4, recording_disk_mb=megabytes)
        assert shared.total.disk == pytest.approx(kept * nbytes)
        assert shared.shared.saved_hours == pytest.approx(3 * kept * one_recording)
        assert forecast(work, jobs=4, option=megabytes) == shared
    twice = work._replace(passes=[recording, recording], shared=[rows, rows])
    assert twice.with_store(stored=[]).tokens == work.tokens
    with pytest.raises(InputError, match="recording_disk_mb: should be a whole number"):
        forecast(work, jobs=1, recording_disk_mb="5GB")


def test_shared_recordings_get_half_of_what_downloads_results_and_saved_states_leave(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100e9))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    works = 2 * [Work("das", [], stored=1e9, saved=4e9)]
    rooms = [find_room(tmp_path / "study", works, download, at_once=2, limit=None) for download in (0, 80e9, 95e9)]
    assert rooms == [45e9, 5e9, 0]


def test_a_retry_keeps_to_the_sites_limits():
    site = Cluster(gpu_limit=4, gpu_hours=4)
    requests = [request("patching", LARGE, "bfloat16", site, attempt) for attempt in (1, 2, 3)]
    assert [request.gpus for request in requests] == [2, 3, 4]
    assert requests[-1].runtime == 240
    with pytest.raises(InputError, match="or 4 GPUs, and gpu_limit is 2"):
        check_fit("big", request("patching", LARGE, "float32", site), Cluster(gpu_limit=2))


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"gpu_memory": 40}, "nearest valid one is 'gpu_memory_gb'"),
        ({"gpu_memory_gb": "'lots'"}, "gpu_memory_gb: .*number"),
    ],
)
def test_a_mistake_in_the_profile_names_its_key(resources, message):
    with pytest.raises(InputError, match=message):
        read_site(resources)


def test_the_conda_environment_has_the_versions_of_the_constraints():
    environment = yaml.safe_load((PROJECT / "envs" / "pronounlab.yaml").read_text())
    pins = environment["dependencies"][-1]["pip"]
    assert {"torch", "transformers", "openai"} <= {pin.partition("==")[0] for pin in pins}
    assert set(pins) <= set((PROJECT / "envs" / "constraints.txt").read_text().splitlines())


def test_the_oldest_versions_that_are_tested_are_the_lowest_that_are_allowed():
    required = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = dict(re.match(r"([\w.-]+)[>=]=([\d.]+)", line).groups() for line in required)
    oldest = dict(re.findall(r"(?m)^(.+)==(.+?)(?:\.0)*$", (PROJECT / "envs" / "oldest.txt").read_text()))
    assert oldest.items() <= floors.items()
    assert floors.keys() - oldest.keys() == {"openai", "pyvene", "snakemake", "snakemake-executor-plugin-slurm"}
