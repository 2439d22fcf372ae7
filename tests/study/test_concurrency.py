"""How a CPU is divided among the jobs that hold a model."""

from types import SimpleNamespace

import pytest

from pronounlab.study.concurrency import DueJob, ModelJobs, divide_cpu

GB = 1e9
SMALL = 0.54 * GB  # SmolLM2-135M in float32
LARGE = 5.9 * GB  # OLMo-2-1B


def independent(count, weights=SMALL):
    return {number: DueJob(10, weights) for number in range(count)}


@pytest.mark.parametrize(
    ("due", "cores", "free_gb", "expected"),
    [
        pytest.param(independent(40), 2, 24, (2, 1), id="a job for each core"),
        pytest.param(independent(40), 16, 24, (4, 4), id="five fit the memory, but would leave a core idle"),
        pytest.param(independent(40), 2, 1, (1, 2), id="hardly any memory"),
        pytest.param(independent(40) | {"large": DueJob(10, LARGE)}, 2, 24, (1, 2), id="the largest model counts"),
        pytest.param(independent(40, LARGE), 64, 24, (1, 8), id="threads have a limit"),
        pytest.param(independent(2), 8, 64, (1, 8), id="two jobs"),
        pytest.param(independent(9) | {"long": DueJob(100, SMALL)}, 8, 64, (1, 8), id="one job is half of the work"),
        pytest.param({"example": DueJob(0, SMALL)}, 8, 64, (1, 8), id="no work"),
    ],
)
def test_the_cores_are_divided_as_far_as_the_memory_and_the_work_allow(due, cores, free_gb, expected):
    assert divide_cpu(due, cores, free_gb * GB) == expected


def test_jobs_that_wait_for_each_other_get_all_cores():
    chain = {0: DueJob(10, SMALL)}
    for number in range(1, 40):
        chain[f"table {number}"] = DueJob(0, 0, after=[number - 1])
        chain[number] = DueJob(10, SMALL, after=[f"table {number}"])
    assert divide_cpu(chain, cores=8, free_bytes=64 * GB) == (1, 8)


def workflow_with(resources, nodes=None):
    return SimpleNamespace(global_resources=resources, nodes=nodes, register_resource=resources.__setitem__)


def test_a_number_that_the_user_gives_holds():
    resources = {"model_jobs": 3}
    model_jobs = ModelJobs(workflow_with(resources))
    model_jobs.choose("cpu")
    assert resources == {"model_jobs": 3}
    assert model_jobs.threads_of({}) == 8


def test_a_cluster_gets_no_further_limit_and_local_gpus_get_one_job():
    resources = {}
    model_jobs = ModelJobs(workflow_with(resources, nodes=64))
    assert resources == {"model_jobs": 64}
    model_jobs.choose("cuda")
    assert resources == {"model_jobs": 1}
