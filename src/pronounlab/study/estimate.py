"""What the jobs that are still to run will cost."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from heapq import nlargest
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.models.memory import CPU_MEMORY, SIZES
from pronounlab.settings import Precision
from pronounlab.study.dry_run import Planned
from pronounlab.study.plan import Plan
from pronounlab.study.rates import Rates, find_rates
from pronounlab.study.resources import Cluster, ask_for

LARGEST_ON_CPU = 2e9  # parameters
LIGHT_SECONDS, LIGHT_BYTES = 0.8, 1e9  # of a job that holds no model
START_SECONDS = {"cpu": 10, "cuda": 30}  # of Python and Snakemake: once for each core, and for each job on a cluster
MODEL_JOBS = {"cpu": 1, "cuda": 64}  # that run at a time, at most, under the local and the Slurm profile


class Cost(NamedTuple):
    model: str | None
    stage: str
    jobs: int = 1
    gpu_hours: float = 0
    cpu_hours: float = 0  # of one core
    memory: float = 0  # bytes at the peak, on the device that holds the model
    download: float = 0
    disk: float = 0  # bytes of results, or of saved states at their peak

    def plus(self, other: "Cost") -> "Cost":
        sums: Any = [a + b for a, b in zip(self[2:], other[2:], strict=True)]
        return Cost(self.model, self.stage, *sums)._replace(memory=max(self.memory, other.memory))


class Forecast(NamedTuple):
    device: str
    origins: dict[Precision, str]  # of the rates, by precision
    costs: list[Cost]  # by model and stage

    @property
    def total(self) -> Cost:
        return reduce(Cost.plus, self.costs, Cost(None, "", jobs=0))


def guess_device(jobs: Sequence[Planned]) -> str:
    """A login node has no card to look for. A study in float32 of small models is taken to be meant for a CPU."""
    runs = [job.run for job in jobs if job.run]
    large = any(run.settings.precision == "bfloat16" or run.shape.parameters > LARGEST_ON_CPU for run in runs)
    return "cuda" if large else "cpu"


def estimate(plan: Plan, jobs: Sequence[Planned], device: str, site: Cluster) -> Forecast:
    due, device = [job for job in jobs if job.reason], guess_device(jobs) if device == "auto" else device
    rates = {precision: find_rates(device, precision) for precision in {job.run.precision for job in due if job.run}}
    costs = [_cost(job, device, rates, site) for job in due]
    slugs = {job.slug for job in due if job.slug and (job.run or job.rule == "fetch_model")}
    costs += [
        Cost(plan.models.source(slug).name, "data", jobs=0, download=size)
        for slug, size in plan.models.downloads(slugs, Path(plan.results)).items()
    ]
    if due and device == "cpu":
        costs.append(Cost(None, "report", jobs=0, cpu_hours=count_cores() * START_SECONDS["cpu"] / 3600))
    saved = sum(nlargest(MODEL_JOBS[device], (job.work.saved for job in due if job.work)))
    if saved:
        costs.append(Cost(None, "saved states", jobs=0, disk=saved))
    grouped = defaultdict(list)
    for cost in sorted(costs, key=lambda cost: (cost.model is None, cost.model or "", cost.stage != "data")):
        grouped[cost.model, cost.stage].append(cost)
    origins = {precision: own.origin for precision, own in sorted(rates.items())}
    return Forecast(device, origins, [reduce(Cost.plus, group) for group in grouped.values()])


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_time(forecast: Forecast, at_a_time: int = 0) -> str:
    """`at_a_time` are the jobs that are now running on GPUs."""
    total = forecast.total
    if forecast.device == "cpu":
        return f"about {_spell(total.cpu_hours / count_cores())} on this machine's {count_cores()} cores"
    pace = f", or {_spell(total.gpu_hours / at_a_time)} with {at_a_time} jobs at a time" if at_a_time > 1 else ""
    return f"about {total.gpu_hours:.1f} GPU-hours{pace}, and any waiting in the queue"


def _cost(job: Planned, device: str, rates: Mapping[Precision, Rates], site: Cluster) -> Cost:
    if not (job.run and job.work):
        return Cost(job.model, job.stage, cpu_hours=LIGHT_SECONDS / 3600, memory=LIGHT_BYTES, disk=2e5)
    shape, precision, own = job.run.shape, job.run.precision, rates[job.run.precision]
    seconds, cost = own.seconds(job.work, shape, precision), Cost(job.model, job.stage, disk=job.work.stored)
    if device == "cpu":
        held = CPU_MEMORY[0] + CPU_MEMORY[1] * (job.work.kind == "das")
        return cost._replace(cpu_hours=seconds / 3600, memory=shape.parameters * SIZES[precision] + held)
    request = ask_for(job.work, shape, precision, site)
    seconds += START_SECONDS["cuda"] + shape.parameters * shape.stored / own.loading
    return cost._replace(gpu_hours=request.gpus * seconds / 3600, memory=request.gpu_gb * 1e9)


def _spell(hours: float) -> str:
    return f"{hours:.1f} hours" if hours >= 1.5 else f"{hours * 60:.1f} minutes"
