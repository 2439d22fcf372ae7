"""How many jobs hold a model at the same time on one machine, and how many threads each of them gets.

Threads share a small model's work poorly. So on a CPU, several jobs of few threads finish sooner than one of many.
"""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from pronounlab.models.host import find_host_memory
from pronounlab.models.memory import CPU_MEMORY, SIZES
from pronounlab.progress import note
from pronounlab.study.rates import ASSUMED
from pronounlab.study.rules import Wildcards, rule_of
from pronounlab.study.snakemake_internals import due_jobs, jobs_in_order

#: No job gets more threads than these.
MOST_THREADS = 8
#: To run beside others, a job must have so many times its weights' memory, so that its recordings have ample room.
WEIGHTS_FACTOR = 3
#: Jobs that run side by side seldom end together. So each place must have this many times the longest chain's work.
LEAST_CHAINS = 1.5


class DueJob(NamedTuple):
    """A job of this run. Both numbers are 0 unless it holds a model."""

    seconds: float  # on one core
    weights: float  # bytes
    after: Sequence[Any] = ()  # the due jobs that it waits for


class Division(NamedTuple):
    jobs: int
    threads: int  # of each


class ModelJobs:
    """Sets Snakemake's resource `model_jobs`, and the threads of those jobs, unless the user gives that resource."""

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.threads = MOST_THREADS
        self.is_given = "model_jobs" in workflow.global_resources
        if not self.is_given:
            # The scheduler counts only resources that exist by now. A cluster's `jobs` is no further limit for it.
            workflow.register_resource("model_jobs", workflow.nodes or 1)

    def threads_of(self, wildcards: Wildcards) -> int:
        """Return a job's threads. Snakemake asks again just before the job starts, and so after `choose`."""
        return self.threads

    def count_at_once(self, threads: int) -> int:
        """Return how many jobs can hold a model at once on this machine, if each takes so many threads."""
        by_cores = max(1, int(self.workflow.cores) // threads)
        return min(by_cores, int(self.workflow.global_resources["model_jobs"].value))

    def choose(self, device: str) -> None:
        """Divide this machine among the due jobs, before the first one starts. GPUs get one job at a time."""
        if self.is_given:
            return
        division = Division(jobs=1, threads=MOST_THREADS)
        if device == "cpu":
            division = divide_cpu(_describe_due_jobs(self.workflow), self.workflow.cores, find_host_memory().free)
        self.workflow.register_resource("model_jobs", division.jobs)
        self.threads = division.threads
        if division.jobs > 1:
            note(f"Up to {division.jobs} jobs will hold a model at a time. `--resources model_jobs=1` allows only one.")


def divide_cpu(due: Mapping[Any, DueJob], cores: int, free_bytes: float) -> Division:
    """Use as many of the cores as possible, in as many jobs as the memory holds and the work keeps busy."""
    places = count_places(max(job.weights for job in due.values()), cores, free_bytes)
    most_jobs = min(places, _count_chains(due) / LEAST_CHAINS)
    divisions = [Division(jobs, min(MOST_THREADS, cores // jobs)) for jobs in range(1, max(1, int(most_jobs)) + 1)]
    return max(divisions, key=lambda division: (division.jobs * division.threads, division.jobs))


def count_places(weights: float, cores: int, free_bytes: float) -> int:
    """Return how many jobs the cores and the memory hold at once, if each has so many bytes of weights."""
    job_bytes = WEIGHTS_FACTOR * weights + sum(CPU_MEMORY)
    return max(1, int(min(cores, free_bytes / job_bytes)))


def _count_chains(due: Mapping[Any, DueJob]) -> float:
    """Return all jobs' seconds, divided by those of the longest chain of jobs in which each waits for the last."""
    ends: dict[Any, float] = {}
    for key in TopologicalSorter({key: job.after for key, job in due.items()}).static_order():
        start = max((ends[earlier] for earlier in due[key].after), default=0)
        ends[key] = start + due[key].seconds
    longest = max(ends.values())
    return sum(job.seconds for job in due.values()) / longest if longest else 1


def _describe_due_jobs(workflow: Any) -> dict[Any, DueJob]:
    due = set(due_jobs(workflow))
    described = {}
    for job, dependencies in jobs_in_order(workflow):
        if job not in due:
            continue
        rule = rule_of(job)
        seconds = 0.0
        weights = 0.0
        if rule.work:
            run = rule.plan.run(rule, job.wildcards_dict)
            work = rule.plan.work(rule, job.wildcards_dict)
            seconds = ASSUMED["cpu", run.precision].seconds(work, run.shape, run.precision)
            weights = run.shape.parameters * SIZES[run.precision]
        described[job] = DueJob(seconds, weights, after=list(due.intersection(dependencies)))
    return described
