"""What a job that holds a model asks of a cluster. All of it is estimated from the model's size."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, PositiveFloat, ValidationError

from pronounlab.errors import InputError, listing
from pronounlab.experiments.costs import Work
from pronounlab.models.catalogue import Shape
from pronounlab.models.memory import GPU_SHARE, SIZES, PassSize, backward_bytes, forward_bytes, rotation_bytes
from pronounlab.settings import Count, Precision, Settings
from pronounlab.study.machine import read_disk_limit
from pronounlab.study.rates import ASSUMED

GB = 1e9
MB = 1e6
USABLE = 0.92 * 2**30  # bytes of each nominal gigabyte of a card
CUDA_CONTEXT = 1.5 * GB
SPARE_BLOCKS = 2  # A block cannot be cut, so the cards of a sharded model never fill evenly.
HOST_MEMORY = 8 * GB  # beside half of the weights

# The engine fits its recordings and its passes to what is really free.
# These are the fewest tokens in a pass with which it works well.
TRAINING_TOKENS = 512
SCORING_TOKENS = 1024

# A job asks for LEAST_MINUTES, plus SLACK times what an A100 is assumed to take.
LEAST_MINUTES = 20
SLACK = 5

# Each retry asks for so many times more.
MEMORY_GROWTH = 1.5
TIME_GROWTH = 2


class Cluster(Settings):
    """The keys of a profile's `default-resources` that describe its GPUs. profiles/slurm explains them."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    gpu_name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]*$")] = "a100"
    gpu_memory_gb: PositiveFloat = 80
    gpu_partition: str = ""
    gpu_account: str = ""
    gpu_qos: str = ""
    gpu_constraint: str = ""
    gpu_limit: Count | None = None
    gpu_hours: PositiveFloat = 24
    slurm_extra: str = ""


class Request(NamedTuple):
    gpus: int
    gpu_gb: float  # that the first attempt needs, on all its cards together
    mem_mb: int
    runtime: int  # minutes


def read_site(resources: Mapping[str, Any]) -> Cluster:
    """Read a profile's `default-resources`, in which a string may be quoted twice."""
    read_disk_limit(resources)  # so that a mistake in it shows before any job starts
    given = {}
    for key, value in resources.items():
        if key.startswith(("gpu", "slurm_extra")):
            given[key] = value.strip("'\"") if isinstance(value, str) else value
    try:
        return Cluster.model_validate(given)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"])) or "default-resources"
            problems.append(f"{key}: {problem['msg']}.")
        raise listing("profile", problems) from None


def ask_for(work: Work, shape: Shape, precision: Precision, site: Cluster, attempt: int = 1) -> Request:
    """Size a job's request. A retry asks for more memory and time, but adds no GPU beyond the site's limit."""
    growth = MEMORY_GROWTH ** (attempt - 1)
    weights = shape.parameters * SIZES[precision]
    spare = SPARE_BLOCKS * weights / shape.layers
    needed = weights + spare + CUDA_CONTEXT + _pass_bytes(work, shape, precision) / GPU_SHARE

    card = site.gpu_memory_gb * USABLE
    first_gpus = math.ceil(needed / card)
    grown_gpus = math.ceil(needed * growth / card)
    if site.gpu_limit:
        grown_gpus = min(grown_gpus, site.gpu_limit)

    minutes = _minutes(work, shape, precision) * TIME_GROWTH ** (attempt - 1)
    return Request(
        gpus=max(first_gpus, grown_gpus),
        gpu_gb=needed / GB,
        mem_mb=math.ceil((HOST_MEMORY + weights / 2) * growth / MB),
        runtime=math.ceil(min(minutes, 60 * site.gpu_hours)),
    )


def _pass_bytes(work: Work, shape: Shape, precision: Precision) -> float:
    """Return what the smallest good pass holds beside the weights. A training is taken to edit the first layer."""
    weight_bytes = SIZES[precision]
    if work.kind != "das":
        return forward_bytes(shape, weight_bytes, SCORING_TOKENS, SCORING_TOKENS)
    for_gradient = backward_bytes(shape, weight_bytes, shape.layers - 1, PassSize.usual(TRAINING_TOKENS))
    return for_gradient + rotation_bytes(shape)


def _minutes(work: Work, shape: Shape, precision: Precision) -> float:
    rates = ASSUMED["cuda", precision]
    seconds = rates.seconds(work, shape, precision) + rates.loading_seconds(shape)
    return LEAST_MINUTES + SLACK * seconds / 60


def check_fit(model: str, request: Request, site: Cluster) -> None:
    """Refuse a model that needs more GPUs than the site allows a job."""
    if site.gpu_limit and request.gpus > site.gpu_limit:
        raise InputError(
            f"profile: {model} needs about {request.gpu_gb:.0f} GB, or {request.gpus} GPUs, and gpu_limit is "
            f"{site.gpu_limit}. Raise it if a node has that many, or take the model out of the study."
        )


def gpu_resources(site: Cluster, request: Callable[[str, Any, int], Request]) -> dict[str, Any]:
    """Return the `resources` of every rule that holds a model. `request` takes a rule, its wildcards and the attempt.

    They have no count of tasks, so a job starts once, however many GPUs it has.
    """

    def per_job(read: Callable[[Request], object]) -> Callable[..., object]:
        def resource(wildcards: Any, attempt: int, rulename: str) -> object:
            return read(request(rulename, wildcards, attempt))

        # Snakemake asks for the signature several times for each job, which is slow unless it is kept.
        resource.__dict__["__signature__"] = inspect.signature(resource)
        return resource

    def as_gres(asked: Request) -> str:
        return f"gpu:{site.gpu_name}:{asked.gpus}" if site.gpu_name else f"gpu:{asked.gpus}"

    def as_flags(asked: Request) -> str:
        return f"--gpus-per-node={site.gpu_name}:{asked.gpus} {site.slurm_extra}".strip()

    resources: dict[str, Any] = {"model_jobs": 1}
    if "-" in site.gpu_name:  # which Slurm takes, and Snakemake's plugin does not take in `gres`
        resources["slurm_extra"] = per_job(as_flags)
    else:
        resources["gres"] = per_job(as_gres)
    resources["mem_mb"] = per_job(lambda asked: asked.mem_mb)
    resources["runtime"] = per_job(lambda asked: asked.runtime)

    placement = {
        "slurm_partition": site.gpu_partition,
        "slurm_account": site.gpu_account,
        "qos": site.gpu_qos,
        "constraint": site.gpu_constraint,
    }
    return resources | {key: value for key, value in placement.items() if value}
