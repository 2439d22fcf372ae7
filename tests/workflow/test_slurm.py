import re
from collections import Counter

import pytest
from smoke_jobs import assert_same_results

from pronounlab.study.dry_run import dry_run

RUN = "results/smoke/models/mine/main"
STEREOTYPES = f"{RUN}/stereotypes.parquet"
QUEUED_WITHOUT_GPU = {"instances", "pairs", "interchange_pairs", "mixture", "corpus", "select_neurons", "build_corpus"}
#: A rule for each part of a study, an example, the writer of a corpus, which no wildcard names, and one with no model.
RUN_IN_QUEUE = ("train", "rewrite_masked", "task_maps", "example_heads", "ask_model", "select_neurons")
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


def test_only_the_heavy_rules_are_queued_and_only_model_jobs_with_a_gpu(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    plan, jobs = dry_run([], project.files)
    model_jobs = Counter(job.rule for job in jobs if job.work)
    assert {"train", "example_heads"} <= model_jobs.keys()
    queued = {job.rule for job in jobs} - plan.workflow._localrules
    assert queued == model_jobs.keys() | QUEUED_WITHOUT_GPU

    printed = re.findall(r"(?m)^rule (\w+):\n((?: {4}.*\n)+)", project.succeed("-n", profile="slurm"))
    requests = Counter((name, cards) for name, details in printed for cards in re.findall(r"gres=([\w:]+)", details))
    assert requests == {(name, "gpu:a100:1"): count for name, count in model_jobs.items()}


def test_a_job_of_each_sort_gives_the_same_results_in_the_queue(slurm, smoke_copy, smoke, smoke_steps):
    """The jobs that follow them are skipped, since their inputs come out the same."""
    step_by_rule = {step.rule: step for step in smoke_steps}
    steps = [step_by_rule[name] for name in RUN_IN_QUEUE]
    for step in steps:
        (smoke_copy.folder / step.output_files()[0]).unlink()

    smoke_copy.add_accounting()
    smoke_copy.succeed(profile=smoke_copy.site(), cluster=True)
    assert "|COMPLETED" in (smoke_copy.folder / "sacct.txt").read_text()
    assert_same_results(smoke_copy, smoke, steps)
    jobs = smoke_copy.slurm_jobs()
    assert {job["JobState"] for job in jobs} <= {"COMPLETED", "COMPLETING"}
    expected = [(name, "" if name in QUEUED_WITHOUT_GPU else "gpu:a100:1") for name in RUN_IN_QUEUE]
    assert sorted((rule(job), gpus(job)) for job in jobs) == sorted(expected)


def test_a_job_with_several_gpus_starts_once_and_its_retry_asks_for_more(slurm, own, wheel):
    """The first start fails, as a node might."""
    own.install(wheel)
    failing = "import os\nos.system('echo >>starts')\nassert os.path.getsize('starts') > 1"
    own.append("experiments/behaviour/stereotypes", failing)
    profile = own.site(gpu_memory_gb=0.8, gpu_partition="'gpu'", slurm_partition="'cpu'")
    own.succeed(STEREOTYPES, profile=profile, cluster=True)
    first, second = own.slurm_jobs()
    assert [(gpus(job), job["Partition"], job["NumTasks"]) for job in (first, second)] == [
        ("gpu:a100:2", "gpu", "1"),
        ("gpu:a100:3", "gpu", "1"),
    ]
    assert first["JobState"] == "FAILED"
    assert first["TimeLimit"] < second["TimeLimit"]
    assert (own.folder / "starts").read_text() == "\n\n"


def test_a_job_that_was_given_no_usable_gpu_stops(slurm, own):
    (own.folder / STEREOTYPES).unlink()
    own.environment["CUDA_VISIBLE_DEVICES"] = ""
    result = own.run(STEREOTYPES, "--retries=0", profile="slurm", cluster=True)
    assert result.returncode == 1
    assert "can use no GPU" in (own.folder / RUN / "logs" / "stereotypes.log").read_text()


def test_only_gpu_jobs_get_their_account_qos_and_constraint_and_a_hyphen_in_their_name(slurm, own):
    own.environment["GPU_NAME"] = "a100-80gb"
    for_gpus = {"gpu_account": "'vision'", "gpu_qos": "'long'", "gpu_constraint": "'large'", "gpu_name": "'a100-80gb'"}
    own.record_commands("sbatch")
    pairs = f"{RUN}/pairs/G.parquet"
    for path in (STEREOTYPES, pairs):
        (own.folder / path).unlink()
    own.succeed(pairs, profile=own.site(slurm_account="'lab'", **for_gpus), cluster=True)
    assert [(rule(job), gpus(job), job["Account"], job["Features"]) for job in own.slurm_jobs()] == [
        ("stereotypes", "gpu:a100-80gb:1", "vision", "large"),
        ("interchange_pairs", "", "lab", "(null)"),
    ]
    submitted = [line for line in (own.folder / "sbatch.txt").read_text().splitlines() if "rule_" in line]
    assert ["--qos=long" in line for line in submitted] == [True, False]


@pytest.mark.parametrize("partition", ["gpu", "cancelling"])
def test_a_preempted_job_comes_back_and_resumes(slurm, own, wheel, partition):
    own.install(wheel)
    own.append("files/resuming", PREEMPT)
    profile = own.site(gpu_partition=f"'{partition}'")
    target = f"{RUN}/search/layer-1.parquet"
    (own.folder / target).unlink()
    output = own.succeed(target, "--retries=0", profile=profile, cluster=True)
    assert [job["Restarts"] for job in own.slurm_jobs() if rule(job) == "search_layer"] == ["1"]
    assert "Resuming after step 2." in (own.folder / RUN / "logs" / "search_layer-1.log").read_text()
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
