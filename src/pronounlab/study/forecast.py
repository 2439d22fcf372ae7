"""What a study of one model would ask for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pronounlab.models.catalogue import Shape
from pronounlab.study.config import MAIN
from pronounlab.study.dry_run import dry_run
from pronounlab.study.resources import Request, Site, ask_for


class Forecast(NamedTuple):
    shape: Shape
    precision: str
    jobs: int
    rows: list[tuple[str, int, str, int, str, int]]  # rule, jobs, and each one's GPU memory, GPUs, memory and minutes


def forecast(entry: Mapping[str, Any], configfiles: Sequence[Path], gpu_memory_gb: int) -> Forecast:
    """With the model `entry` in place of the study's own."""
    plan, jobs = dry_run([], configfiles, {part: {"models": [dict(entry)]} for part in ("fidelity", "neurons")})
    requests = defaultdict(list)
    for job in jobs:
        if job.run and job.work and job.model == entry["name"]:
            requests[job.rule].append(
                ask_for(job.work, job.run.shape, job.run.precision, Site(gpu_memory_gb=gpu_memory_gb))
            )
    rows = []
    for rule, own in requests.items():
        most = Request(*map(max, zip(*own, strict=True)))
        rows.append((rule, len(own), f"{most.gpu_gb:.0f}", most.gpus, f"{most.mem_mb / 1000:.0f}", most.runtime))
    shape = plan.models.shape(plan.study.neurons.models[0].slug)
    return Forecast(shape, plan.study.conditions[MAIN].precision, len(jobs), rows)
