"""What a job that holds a model asks of a cluster. All of it is estimated from the model's size."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, PositiveFloat, ValidationError

from pronounlab.errors import InputError, listing
from pronounlab.experiments.costs import Work
from pronounlab.models.catalogue import Shape
from pronounlab.models.memory import (
    GPU_SHARE,
    SIZES,
    PassSize,
    backward_bytes,
    forward_bytes,
    rotation_bytes,
)
from pronounlab.settings import Count, Precision, Settings
from pronounlab.study.rates import ASSUMED

GB = 1e9
GROWTH = 1.5  # of memory with each retry; time doubles
USABLE = 0.92 * 2**30  # bytes of each nominal gigabyte of a card
# The engine fits its recordings and its passes to what is really free. These are the least with which it works well.
CONTEXT = 1.5 * GB  # CUDA's own
SPARE_BLOCKS = 2  # A block cannot be cut, so the cards of a sharded model never fill evenly.
TRAINING_TOKENS, SCORING_TOKENS = 512, 1024  # in a pass
LEAST_MINUTES, SLACK = 20, 5  # a job asks for those, and so many times what an A100 is assumed to take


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
    gpu_gb: float
    mem_mb: int
    runtime: int  # minutes


def read_site(resources: Mapping[str, Any]) -> Cluster:
    given = {key: value.strip("'\"") if isinstance(value, str) else value for key, value in resources.items()}
    try:
        return Cluster.model_validate(
            {key: value for key, value in given.items() if key.startswith(("gpu", "slurm_extra"))}
        )
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'default-resources'}: {problem['msg']}."
            for problem in error.errors()
        ]
        raise listing("profile", problems) from None


def ask_for(work: Work, shape: Shape, precision: Precision, site: Cluster, attempt: int = 1) -> Request:
    """A retry adds no GPU beyond the site's limit."""
    size = SIZES[precision]
    growth = GROWTH ** (attempt - 1)
    weights = shape.parameters * size
    held = forward_bytes(shape, size, SCORING_TOKENS, SCORING_TOKENS)
    if work.kind == "das":
        held = backward_bytes(shape, size, shape.layers - 1, PassSize.usual(TRAINING_TOKENS)) + rotation_bytes(shape)
    spare = SPARE_BLOCKS * weights / shape.layers
    needed = weights + spare + CONTEXT + held / GPU_SHARE
    card = site.gpu_memory_gb * USABLE
    first = math.ceil(needed / card)
    grown = math.ceil(needed * growth / card)
    rates = ASSUMED["cuda", precision]
    seconds = SLACK * (rates.seconds(work, shape, precision) + shape.parameters * shape.stored / rates.loading)
    return Request(
        gpus=max(first, min(grown, site.gpu_limit or grown)),
        gpu_gb=needed / GB,
        mem_mb=math.ceil((8 * GB + weights / 2) * growth / 1e6),
        runtime=math.ceil(min((LEAST_MINUTES + seconds / 60) * 2 ** (attempt - 1), 60 * site.gpu_hours)),
    )


def check_fit(model: str, request: Request, site: Cluster) -> None:
    if site.gpu_limit and request.gpus > site.gpu_limit:
        raise InputError(
            f"profile: {model} needs about {request.gpu_gb:.0f} GB, or {request.gpus} GPUs, and gpu_limit is "
            f"{site.gpu_limit}. Raise it if a node has that many, or take the model out of the study."
        )


def gpu_resources(site: Cluster, request: Callable[[str, Any, int], Request]) -> dict[str, Any]:
    """Those of every rule that holds a model. With no count of tasks, a job starts once, however many GPUs it has."""

    def asked(field: str, form: Callable[[int], object] = int) -> Callable[..., object]:
        def resource(wildcards: Any, attempt: int, rulename: str) -> object:
            return form(getattr(request(rulename, wildcards, attempt), field))

        # Snakemake asks for the signature several times for each job, which is slow unless it is kept.
        resource.__dict__["__signature__"] = inspect.signature(resource)
        return resource

    if "-" in site.gpu_name:  # which Slurm takes, and Snakemake's plugin does not take in `gres`
        cards = {
            "slurm_extra": asked(
                "gpus", lambda count: f"--gpus-per-node={site.gpu_name}:{count} {site.slurm_extra}".strip()
            )
        }
    else:
        cards = {"gres": asked("gpus", lambda count: ":".join(filter(None, ["gpu", site.gpu_name, str(count)])))}
    own = {
        "slurm_partition": site.gpu_partition,
        "slurm_account": site.gpu_account,
        "qos": site.gpu_qos,
        "constraint": site.gpu_constraint,
    }
    return {"model_jobs": 1, **cards, "mem_mb": asked("mem_mb"), "runtime": asked("runtime")} | {
        key: value for key, value in own.items() if value
    }
