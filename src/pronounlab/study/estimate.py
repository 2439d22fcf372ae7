"""What the jobs that are still to run will cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.utils import available_cpu_count

from pronounlab.experiments.costs import Run, Work
from pronounlab.models.host import find_host_memory
from pronounlab.models.memory import CPU_MEMORY, MEGABYTE, SIZES, host_budgets, key_bytes
from pronounlab.settings import Precision
from pronounlab.study.concurrency import count_places
from pronounlab.study.disk import CLUSTER_JOBS, count_saved_states, find_room
from pronounlab.study.dry_run import Planned
from pronounlab.study.machine import read_disk_limit
from pronounlab.study.plan import Plan
from pronounlab.study.rates import Rates, find_rates
from pronounlab.study.resources import GB, Cluster, ask_for
from pronounlab.study.snakemake_internals import default_resources

HOUR = 3600  # seconds
LARGEST_ON_CPU = 2e9  # parameters
START_SECONDS = {"cpu": 10, "cuda": 30}  # of Python and Snakemake: once for each core, and for each job on a cluster

# What a job that holds no model takes.
LIGHT_SECONDS = 0.8
LIGHT_MEMORY = 1e9  # bytes
LIGHT_DISK = 2e5  # bytes


class Cost(NamedTuple):
    """What some jobs of one model and stage take together."""

    model: str | None
    stage: str
    jobs: int = 1
    gpu_hours: float = 0
    cpu_hours: float = 0  # of one core
    memory: float = 0  # bytes at the peak, on the device that holds the model
    download: float = 0  # bytes
    disk: float = 0  # bytes of results, or of saved states or shared recordings at their peak


class SharedRecordings(NamedTuple):
    """What the store of recordings does for the jobs that are still to run."""

    wanted: float  # bytes that would hold all their rows
    limit: float  # bytes that it may take
    saved_hours: float  # of a core, or of a GPU


class Forecast(NamedTuple):
    device: str
    origins: dict[Precision, str]  # of the rates, by precision
    costs: list[Cost]  # by model and stage
    shared: SharedRecordings = SharedRecordings(0, 0, 0)

    @property
    def total(self) -> Cost:
        return _add_up(self.costs, model=None, stage="")


def estimate(
    plan: Plan, jobs: Sequence[Planned], device: str, site: Cluster, recording_disk_mb: int | None = None
) -> Forecast:
    """Add up the jobs that have a reason to run, with their downloads, saved states and shared recordings.

    `recording_disk_mb` stands for the profile's, where the plan was made without a profile.
    """
    if device == "auto":
        device = guess_device(jobs)
    due = [job for job in jobs if job.reason]
    precisions = sorted({job.run.precision for job in due if job.run})
    rates = {precision: find_rates(device, precision) for precision in precisions}

    profile = default_resources(plan.workflow)
    if recording_disk_mb is not None:
        profile["recording_disk_mb"] = recording_disk_mb
    works = [job.work for job in due if job.work]
    downloads = _downloads(plan, due)
    download_bytes = sum(cost.download for cost in downloads)
    at_once = _count_cpu_jobs(due) if device == "cpu" else CLUSTER_JOBS
    limit = find_room(Path(plan.results), works, download_bytes, at_once, read_disk_limit(profile))
    wanted = _count_shared_bytes(due)
    kept = min(1, limit / wanted) if wanted else 0

    costs = [_job_cost(job, device, rates, site, profile) for job in _with_store(due, kept)]
    saved_hours = _hours([_job_cost(job, device, rates, site, profile) for job in due]) - _hours(costs)
    if kept:
        costs.append(Cost(None, "shared recordings", jobs=0, disk=kept * wanted))
    costs += downloads
    if due and device == "cpu":
        starting = available_cpu_count() * START_SECONDS["cpu"]
        costs.append(Cost(None, "report", jobs=0, cpu_hours=starting / HOUR))
    saved_states = count_saved_states(works, at_once)
    if saved_states:
        costs.append(Cost(None, "saved states", jobs=0, disk=saved_states))

    origins = {precision: rates[precision].origin for precision in precisions}
    return Forecast(device, origins, _by_model_and_stage(costs), SharedRecordings(wanted, limit, saved_hours))


def guess_device(jobs: Sequence[Planned]) -> str:
    """Take a study of small models in float32 to be meant for a CPU. A login node has no card to look for."""
    runs = [job.run for job in jobs if job.run]
    is_large = any(run.settings.precision == "bfloat16" or run.shape.parameters > LARGEST_ON_CPU for run in runs)
    return "cuda" if is_large else "cpu"


def describe_time(forecast: Forecast, at_a_time: int = 0) -> str:
    """Put the time that is left into words. `at_a_time` is the number of jobs that are now running on GPUs."""
    total = forecast.total
    if forecast.device == "cpu":
        cores = available_cpu_count()
        return f"about {_spell(total.cpu_hours / cores)} on this machine's {cores} cores"
    pace = ""
    if at_a_time > 1:
        pace = f", or {_spell(total.gpu_hours / at_a_time)} with {at_a_time} jobs at a time"
    return f"about {total.gpu_hours:.1f} GPU-hours{pace}, and any waiting in the queue"


def describe_sharing(forecast: Forecast) -> str:
    """Put into words what the store saves, and whether it has room. This is empty if it saves nothing."""
    wanted, limit, saved_hours = forecast.shared
    if saved_hours <= 0:
        return ""
    processor = "one core" if forecast.device == "cpu" else "a GPU"
    saving = f"That counts the {_spell(saved_hours)} of {processor} that shared recordings save."
    if wanted <= limit:
        return saving
    return (
        f"{saving} They may need up to {wanted / GB:,.0f} GB, and get {limit / GB:,.0f}. If the disk has more room, "
        "--recording-disk-mb shows what a profile's `recording_disk_mb` would change."
    )


def _count_cpu_jobs(due: Sequence[Planned]) -> int:
    """Return the most jobs that a run on this machine's CPU would let hold a model at once."""
    weights = [job.run.shape.parameters * SIZES[job.run.precision] for job in due if job.run]
    return count_places(max(weights, default=0), available_cpu_count(), _free_memory())


def _count_shared_bytes(due: Sequence[Planned]) -> float:
    """Count the bytes of all rows that the jobs store. Those of several jobs count once."""
    by_name = {}
    for job in due:
        if job.run and job.work:
            for rows in job.work.shared:
                by_name[job.slug, rows.name] = rows.nbytes(job.run.shape, job.run.precision)
    return sum(by_name.values())


def _with_store(due: Sequence[Planned], kept: float) -> list[Planned]:
    """Give each job the work that is left to it, if the store has room for the proportion `kept` of all rows."""
    stored: defaultdict[str | None, set[str]] = defaultdict(set)
    jobs = []
    for job in due:
        if job.work is None:
            jobs.append(job)
            continue
        jobs.append(job._replace(work=job.work.with_store(stored[job.slug], kept)))
        stored[job.slug].update(rows.name for rows in job.work.shared)
    return jobs


def _hours(costs: Sequence[Cost]) -> float:
    return sum(cost.cpu_hours + cost.gpu_hours for cost in costs)


def _job_cost(
    job: Planned, device: str, rates: Mapping[Precision, Rates], site: Cluster, profile: Mapping[str, Any]
) -> Cost:
    if job.run is None or job.work is None:
        return Cost(job.model, job.stage, cpu_hours=LIGHT_SECONDS / HOUR, memory=LIGHT_MEMORY, disk=LIGHT_DISK)
    shape = job.run.shape
    precision = job.run.precision
    job_rates = rates[precision]
    if str(profile.get("recording_mb")).isdecimal():  # and not a formula, which Snakemake works out for each job
        job_rates = job_rates._replace(budget=float(profile["recording_mb"]) * MEGABYTE)
    elif device == "cpu":
        free = _free_memory() - shape.parameters * SIZES[precision]
        job_rates = job_rates._replace(budget=host_budgets(free).recordings)
    seconds = job_rates.seconds(job.work, shape, precision)

    if device == "cpu":  # whose worker keeps its model from job to job
        memory = _peak_on_cpu(job.run, job.work, job_rates.budget)
        return Cost(job.model, job.stage, cpu_hours=seconds / HOUR, memory=memory, disk=job.work.stored)

    request = ask_for(job.work, shape, precision, site)
    seconds += START_SECONDS["cuda"] + job_rates.loading_seconds(shape)
    gpu_hours = request.gpus * seconds / HOUR
    return Cost(job.model, job.stage, gpu_hours=gpu_hours, memory=request.gpu_gb * GB, disk=job.work.stored)


@cache
def _free_memory() -> float:
    return find_host_memory().free


def _peak_on_cpu(run: Run, work: Work, budget: float) -> float:
    """Return the bytes of the weights, of any training step, and of as many recordings as the budget holds."""
    size = SIZES[run.precision]
    recordings = max(CPU_MEMORY.recordings, work.recorded * key_bytes(run.shape, size))
    training_step = CPU_MEMORY.training_step if work.kind == "das" else 0
    return run.shape.parameters * size + training_step + min(recordings, budget)


def _downloads(plan: Plan, due: Sequence[Planned]) -> list[Cost]:
    slugs = {job.slug for job in due if job.slug and (job.run or job.rule == "fetch_model")}
    sizes = plan.models.downloads(slugs, Path(plan.results))
    return [Cost(plan.models.source(slug).name, "data", jobs=0, download=size) for slug, size in sizes.items()]


def _by_model_and_stage(costs: Sequence[Cost]) -> list[Cost]:
    """Add up each model's stages, with its data first. What belongs to no model comes last."""

    def place(cost: Cost) -> tuple[bool, str, bool]:
        return cost.model is None, cost.model or "", cost.stage != "data"

    groups = defaultdict(list)
    for cost in sorted(costs, key=place):
        groups[cost.model, cost.stage].append(cost)
    return [_add_up(group, model, stage) for (model, stage), group in groups.items()]


def _add_up(costs: Sequence[Cost], model: str | None, stage: str) -> Cost:
    return Cost(
        model,
        stage,
        jobs=sum(cost.jobs for cost in costs),
        gpu_hours=sum(cost.gpu_hours for cost in costs),
        cpu_hours=sum(cost.cpu_hours for cost in costs),
        memory=max((cost.memory for cost in costs), default=0),
        download=sum(cost.download for cost in costs),
        disk=sum(cost.disk for cost in costs),
    )


def _spell(hours: float) -> str:
    return f"{hours:.1f} hours" if hours >= 1.5 else f"{hours * 60:.1f} minutes"
