import re
import shutil
from collections import Counter

import pytest
from smoke_jobs import MODEL_JOBS

from pronounlab.study.dry_run import dry_run

RUN = "results/smoke/models/tiny--llama/main"
QUEUED_WITHOUT_GPU = {"instances", "pairs", "interchange_pairs", "mixture", "corpus", "select_neurons", "build_corpus"}
#: The job saves at every step. After its second, it has a more urgent one take all the GPUs, once.
PREEMPT = """
import os
def save(self, arrays, among, save=SavedState.save):
    save(self, arrays, among)
    if len(arrays["curves"]) == 2 and not os.path.exists("preempted"):
        os.system("touch preempted; env -i PATH=$PATH sbatch --partition=urgent --gres=gpu:4 --mem=9 --wrap=true")
        time.sleep(120)
SavedState.save, SavedState.due = save, True
"""


def rule(job):
    return job.get("Comment", "").removeprefix("rule_").partition("_wildcards")[0]


def gpus(job):
    return re.sub("^gres[:/]", "", job.get("TresPerNode", ""))


def test_the_plan_has_a_gpu_for_each_model_job_and_for_no_other(project):
    plan = project.succeed("-n", profile="slurm")
    jobs = re.findall(r"(?m)^rule (\w+):\n((?: {4}.*\n)+)", plan)
    requests = Counter((name, cards) for name, details in jobs for cards in re.findall(r"gres=([\w:]+)", details))
    assert requests == {(name, "gpu:a100:1"): count for name, count in MODEL_JOBS.items()}


def test_only_the_heavy_rules_are_queued(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    plan, jobs = dry_run([], project.files)
    queued = {job.rule for job in jobs} - plan.workflow._localrules
    assert queued == MODEL_JOBS.keys() | QUEUED_WITHOUT_GPU


def test_a_job_of_each_rule_gives_the_same_tables_in_the_queue(slurm, smoke_copy, smoke, smoke_steps):
    """The jobs that follow them are skipped, since their inputs come out the same. One example stands for all."""
    model_rules = {name for name in MODEL_JOBS if not name.startswith("example_")} | {"example_heads"}
    deleted = {step.rule: step for step in smoke_steps if step.rule in model_rules | QUEUED_WITHOUT_GPU}
    for step in deleted.values():
        (smoke_copy.folder / step.output_files()[0]).unlink()
    shutil.rmtree(smoke_copy.results / "tables")

    smoke_copy.add_accounting()
    smoke_copy.succeed(profile=smoke_copy.site(), cluster=True)
    assert "|COMPLETED" in (smoke_copy.folder / "sacct.txt").read_text()
    smoke_copy.assert_same_tables(smoke)
    jobs = smoke_copy.slurm_jobs()
    assert {job["JobState"] for job in jobs} <= {"COMPLETED", "COMPLETING"}
    expected = [(name, "gpu:a100:1") for name in model_rules] + [(name, "") for name in QUEUED_WITHOUT_GPU]
    assert sorted((rule(job), gpus(job)) for job in jobs) == sorted(expected)


def test_a_job_with_several_gpus_starts_once_and_its_retry_asks_for_more(slurm, project, wheel):
    """The first start fails, as a node might."""
    project.install(wheel)
    failing = "import os\nos.system('echo >>starts')\nassert os.path.getsize('starts') > 1"
    project.append("experiments/behaviour/stereotypes", failing)
    profile = project.site(gpu_memory_gb=0.8, gpu_partition="'gpu'", slurm_partition="'cpu'")
    project.succeed(f"{RUN}/stereotypes.parquet", profile=profile, cluster=True)
    first, second = project.slurm_jobs()
    assert [(gpus(job), job["Partition"], job["NumTasks"]) for job in (first, second)] == [
        ("gpu:a100:2", "gpu", "1"),
        ("gpu:a100:3", "gpu", "1"),
    ]
    assert first["JobState"] == "FAILED"
    assert first["TimeLimit"] < second["TimeLimit"]
    assert (project.folder / "starts").read_text() == "\n\n"


def test_a_job_that_was_given_no_usable_gpu_stops(slurm, project):
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    result = project.run(f"{RUN}/stereotypes.parquet", "--retries=0", profile="slurm", cluster=True)
    assert result.returncode == 1
    assert "can use no GPU" in (project.folder / RUN / "logs" / "stereotypes.log").read_text()


def test_only_gpu_jobs_get_their_account_qos_and_constraint_and_a_hyphen_in_their_name(slurm, project):
    project.environment["GPU_NAME"] = "a100-80gb"
    own = {"gpu_account": "'vision'", "gpu_qos": "'long'", "gpu_constraint": "'large'", "gpu_name": "'a100-80gb'"}
    project.record_commands("sbatch")
    project.succeed(f"{RUN}/pairs/GR.parquet", profile=project.site(slurm_account="'lab'", **own), cluster=True)
    assert [(rule(job), gpus(job), job["Account"], job["Features"]) for job in project.slurm_jobs()] == [
        ("stereotypes", "gpu:a100-80gb:1", "vision", "large"),
        ("pairs", "", "lab", "(null)"),
    ]
    submitted = [line for line in (project.folder / "sbatch.txt").read_text().splitlines() if "rule_" in line]
    assert ["--qos=long" in line for line in submitted] == [True, False]


@pytest.mark.parametrize("partition", ["gpu", "cancelling"])
def test_a_preempted_job_comes_back_and_resumes(slurm, project, wheel, partition):
    project.install(wheel)
    project.append("files/resuming", PREEMPT)
    profile = project.site(gpu_partition=f"'{partition}'")
    output = project.succeed(f"{RUN}/search/layer-2.parquet", "--retries=0", profile=profile, cluster=True)
    assert [job["Restarts"] for job in project.slurm_jobs() if rule(job) == "search_layer"] == ["1"]
    assert "Resuming after step 2." in (project.folder / RUN / "logs" / "search_layer-2.log").read_text()
    assert ("was preempted" in output) == (partition == "cancelling")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"gpu:a100:1", "gpu:a100:2"}),
        ({"gpu_name": "'h100'"}, {"gpu:h100:1", "gpu:h100:2"}),
        ({"gpu_name": "''", "gpu_memory_gb": 40}, {"gpu:1", "gpu:2", "gpu:4"}),
    ],
)
def test_the_full_study_asks_for_the_sites_own_gpus(project, changes, expected):
    plan = project.succeed("-n", smoke=False, profile=project.site(**changes))
    assert set(re.findall(r"gres=([\w:]+)", plan)) == expected
