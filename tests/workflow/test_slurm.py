import re
from collections import Counter

import pytest
import yaml
from smoke_jobs import MODEL_JOBS

from pronounlab.locations import PROJECT


def rule(job):
    return job["Comment"].removeprefix("rule_").partition("_wildcards")[0]


def gpus(job):
    return re.sub("^gres[:/]", "", job.get("TresPerNode", ""))


@pytest.fixture
def site(project):
    def write(**changes):
        profile = yaml.safe_load((PROJECT / "profiles" / "slurm" / "config.yaml").read_text())
        profile["default-resources"] |= changes
        (project.folder / "site").mkdir()
        (project.folder / "site" / "config.yaml").write_text(yaml.safe_dump(profile))
        return project.folder / "site"

    return write


def test_slurms_own_records_show_a_gpu_for_each_model_job_and_for_no_other(slurm, smoke):
    jobs = smoke.slurm_jobs()
    assert {job["JobState"] for job in jobs} <= {"COMPLETED", "COMPLETING"}
    assert Counter((rule(job), gpus(job)) for job in jobs if gpus(job)) == {
        (name, "gpu:a100:1"): count for name, count in MODEL_JOBS.items()
    }
    others = {"instances", "pairs", "interchange_pairs", "mixture", "corpus", "select_neurons", "build_corpus"}
    assert {rule(job) for job in jobs if not gpus(job)} == others


def test_a_job_with_several_gpus_starts_once_and_its_retry_asks_for_more(slurm, project, wheel, site):
    """The first start fails, as a node might."""
    project.install(wheel)
    code = project.package / "jobs" / "stereotypes.py"
    failing = "import os\nos.system('echo >>starts')\nassert os.path.getsize('starts') > 1\n"
    code.write_text(failing + code.read_text())
    profile = site(gpu_memory_gb=5, gpu_partition="'gpu'", slurm_partition="'cpu'")
    project.succeed("results/smoke/models/tiny--llama/main/stereotypes.parquet", profile=profile, cluster=True)
    first, second = project.slurm_jobs()
    assert [(gpus(job), job["Partition"], job["NumTasks"]) for job in (first, second)] == [
        ("gpu:a100:2", "gpu", "1"),
        ("gpu:a100:3", "gpu", "1"),
    ]
    assert first["JobState"] == "FAILED"
    assert first["TimeLimit"] < second["TimeLimit"]
    assert (project.folder / "starts").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"gpu:a100:1", "gpu:a100:2", "gpu:a100:3"}),
        ({"gpu_name": "'h100'"}, {"gpu:h100:1", "gpu:h100:2", "gpu:h100:3"}),
        ({"gpu_name": "''", "gpu_memory_gb": 40}, {"gpu:1", "gpu:2", "gpu:4", "gpu:5"}),
    ],
)
def test_the_full_study_asks_for_the_sites_own_gpus(project, site, changes, expected):
    plan = project.succeed("-n", smoke=False, profile=site(**changes))
    assert set(re.findall(r"gres=([\w:]+)", plan)) == expected
