"""What a study of one model would ask for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pronounlab.locations import DEFAULTS
from pronounlab.model.catalogue import Shape
from pronounlab.plan.dry_run import dry_run
from pronounlab.plan.models import Models
from pronounlab.plan.resources import Site, estimate
from pronounlab.settings.study import MAIN, merge, read_study


class Forecast(NamedTuple):
    shape: Shape
    precision: str
    jobs: int
    rows: list[tuple[str, int, str, int, str, int]]  # rule, jobs, and each one's GPU memory, GPUs, memory and minutes


def forecast(entry: Mapping[str, Any], configfiles: Sequence[Path], gpu_memory_gb: int) -> Forecast:
    """With the model `entry` in place of the study's own."""
    only = {part: {"models": [dict(entry)]} for part in ("fidelity", "neurons")}
    jobs = dry_run([], configfiles, only)
    study = read_study(reduce(merge, [*(yaml.safe_load(path.read_bytes()) for path in (DEFAULTS, *configfiles)), only]))
    shape, precision = Models(study).shape(study.neurons.models[0].slug), study.conditions[MAIN].precision
    rows = []
    for rule, count in Counter(job.rule for job in jobs if job.holds_model and job.model == entry["name"]).items():
        asked = estimate(rule, shape, precision, Site(gpu_memory_gb=gpu_memory_gb))
        rows.append((rule, count, f"{asked.gpu_gb:.0f}", asked.gpus, f"{asked.mem_mb / 1000:.0f}", asked.runtime))
    return Forecast(shape, precision, len(jobs), rows)
