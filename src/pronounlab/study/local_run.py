"""Stopping a run on this machine before it starts, if a model does not fit or the run would take days."""

import math
from collections.abc import Sequence

from snakemake.utils import available_cpu_count

from pronounlab.errors import InputError
from pronounlab.models.memory import SIZES
from pronounlab.study.dry_run import Planned, describe_jobs
from pronounlab.study.estimate import HOUR, estimate
from pronounlab.study.machine import Machine, find_machine
from pronounlab.study.plan import Plan
from pronounlab.study.rates import ASSUMED
from pronounlab.study.resources import GB
from pronounlab.study.snakemake_internals import default_resources

#: A run is not estimated if one usual core would do its model jobs within this share of the limit.
SURELY_WITHIN = 0.1


def find_local_machine(plan: Plan) -> Machine:
    """Describe the device that the profile names, or else the best one here."""
    device = str(default_resources(plan.workflow).get("device", "auto")).strip("'\"")
    return find_machine(device)


def check_local_run(plan: Plan, machine: Machine) -> None:
    """Refuse the due jobs if this machine cannot do them, or not within the study's `max_local_hours`."""
    jobs = describe_jobs(plan.workflow)
    model_jobs = [job for job in jobs if job.reason and job.run]
    _check_memory(model_jobs, machine)

    limit = plan.study.max_local_hours
    # An estimate first times this machine, which a short run need not wait for.
    if limit is None or _hours_on_one_core(model_jobs) < SURELY_WITHIN * limit:
        return
    forecast = estimate(plan, jobs, machine.device, plan.site)
    on_cpu = machine.device == "cpu"
    hours = forecast.total.cpu_hours / available_cpu_count() if on_cpu else forecast.total.gpu_hours
    if hours > limit:
        processor = "CPU" if on_cpu else "GPUs"
        raise InputError(
            f"This run would take about {hours:.0f} hours on this machine's {processor}, or {hours / 24:.1f} days. "
            f"That is over `max_local_hours` ({limit:g}), so nothing has been started.\n"
            f"  To run it all the same, add `--config max_local_hours={math.ceil(2 * hours)}` to the command.\n"
            "  For a study that suits this machine, run `pronounlab init FOLDER --model MODEL`.\n"
            f"  `pronounlab estimate --device {machine.device}` with your --configfile shows where the time goes.\n"
            "  On a cluster, use profiles/slurm."
        )


def _check_memory(model_jobs: Sequence[Planned], machine: Machine) -> None:
    """Refuse a model whose weights alone are larger than the machine's memory."""
    for job in model_jobs:
        assert job.run is not None
        weights = job.run.shape.parameters * SIZES[job.run.precision]
        if weights > machine.memory:
            holder = "this machine has" if machine.device == "cpu" else "this machine's GPUs have"
            raise InputError(
                f"The stage {job.stage} needs {job.model} in {job.run.precision}, which takes {weights / GB:.0f} GB, "
                f"and {holder} {machine.memory / GB:.0f} GB. Use a smaller model, or profiles/slurm on a cluster. "
                "`pronounlab init FOLDER --model MODEL` writes a study that suits a model and this machine."
            )


def _hours_on_one_core(model_jobs: Sequence[Planned]) -> float:
    seconds = 0.0
    for job in model_jobs:
        assert job.run is not None and job.work is not None
        seconds += ASSUMED["cpu", job.run.precision].seconds(job.work, job.run.shape, job.run.precision)
    return seconds / HOUR
