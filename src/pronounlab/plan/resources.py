"""What a job that holds a model asks of a cluster. All of it is estimated from the model's size."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import PositiveFloat, ValidationError

from pronounlab.errors import InputError, listing
from pronounlab.model.catalogue import HELD_MATRICES, HELD_VECTORS, Shape
from pronounlab.settings.base import Count, Settings

GB = 1e9
GROWTH = 1.5  # of memory with each retry; time doubles
USABLE = 0.92 * 2**30  # bytes of each nominal gigabyte of a card
# The least with which the engine works well. It fits its recordings and training passes to what is really free.
WORKSPACE = 9 * GB  # recordings, logits and CUDA's own
TRAINING_TOKENS = 1024  # in a pass
TRAINING = ("search_layer", "train", "overlap")
#: Minutes at the papers' row counts: a fixed part, and a part per billion parameters. float32 counts eightfold.
MINUTES = {
    "search_layer": (120, 12),
    "train": (60, 36),
    "overlap": (60, 24),
    "rewrite_unmasked": (30, 2),
    "rewrite_masked": (30, 6),
    "sweep": (30, 6),
    "ask_model": (30, 3),
    "patch": (15, 2),
    "transfer": (15, 3),
}
OTHER_MINUTES = (15, 1)


class Site(Settings):
    """The keys of a profile's `default-resources` that describe its GPUs. profiles/slurm explains them."""

    gpu_name: str = "a100"
    gpu_memory_gb: PositiveFloat = 80
    gpu_partition: str = ""
    gpu_limit: Count | None = None
    gpu_hours: PositiveFloat = 24


class Request(NamedTuple):
    gpus: int
    gpu_gb: float
    mem_mb: int
    runtime: int  # minutes


def read_site(resources: Mapping[str, Any]) -> Site:
    given = {key: value.strip("'\"") if isinstance(value, str) else value for key, value in resources.items()}
    try:
        return Site.model_validate({key: value for key, value in given.items() if key.startswith("gpu")})
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'default-resources'}: {problem['msg']}."
            for problem in error.errors()
        ]
        raise listing("profile", problems) from None


def estimate(rule: str, shape: Shape, precision: str, site: Site, attempt: int = 1) -> Request:
    """A retry adds no GPU beyond the site's limit."""
    size, growth = 4 if precision == "float32" else 2, GROWTH ** (attempt - 1)
    weights = shape.parameters * size
    needed = 1.05 * weights + WORKSPACE
    if rule in TRAINING:
        needed += TRAINING_TOKENS * shape.layers * shape.width * HELD_VECTORS * size
        needed += HELD_MATRICES * 4 * shape.width**2
    first, grown = (math.ceil(needed * factor / (site.gpu_memory_gb * USABLE)) for factor in (1, growth))
    fixed, per_billion = MINUTES.get(rule, OTHER_MINUTES)
    minutes = (fixed + per_billion * shape.parameters / 1e9 * (8 if size == 4 else 1)) * 2 ** (attempt - 1)
    return Request(
        gpus=max(first, min(grown, site.gpu_limit or grown)),
        gpu_gb=needed / GB,
        mem_mb=math.ceil((8 * GB + weights / 2) * growth / 1e6),
        runtime=math.ceil(min(minutes, 60 * site.gpu_hours)),
    )


def check_fit(model: str, request: Request, site: Site) -> None:
    if site.gpu_limit and request.gpus > site.gpu_limit:
        raise InputError(
            f"profile: {model} needs about {request.gpu_gb:.0f} GB, or {request.gpus} GPUs, and gpu_limit is "
            f"{site.gpu_limit}. Raise it if a node has that many, or take the model out of the study."
        )


def gpu_resources(site: Site, request: Callable[[Any, int], Request]) -> dict[str, Any]:
    """A rule's resources. `gres` with no count of tasks starts a job once, however many GPUs it has."""
    kind = f"gpu:{site.gpu_name}".rstrip(":")
    return {
        "model_jobs": 1,
        "gres": lambda wildcards, attempt: f"{kind}:{request(wildcards, attempt).gpus}",
        "mem_mb": lambda wildcards, attempt: request(wildcards, attempt).mem_mb,
        "runtime": lambda wildcards, attempt: request(wildcards, attempt).runtime,
    } | ({"slurm_partition": site.gpu_partition} if site.gpu_partition else {})
