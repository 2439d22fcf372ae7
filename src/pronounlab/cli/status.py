"""`pronounlab status` and `pronounlab estimate`, which plan a study and run nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.cli.shared import ConfigFiles, print_rows
from pronounlab.errors import reported

if TYPE_CHECKING:
    from pronounlab.study.dry_run import Planned
    from pronounlab.study.plan import Plan

app = typer.Typer()

Targets = Annotated[list[str] | None, typer.Argument(help="As for snakemake. By default, the whole study.")]
Conda = Annotated[bool, typer.Option("--conda", help="The study runs in the conda environment.")]
PlannedDeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(help="What the study runs on. auto: a CPU for small models in float32, and else GPUs."),
]


@app.command(epilog="Example: pronounlab status --configfile workflow/studies/demo.yaml")
def status(
    targets: Targets = None, configfiles: ConfigFiles = None, conda: Conda = False, device: PlannedDeviceOption = "auto"
) -> None:
    """By model and stage: what is done, what would run and why, what is running or has died, and the time left."""
    from pronounlab.study.estimate import describe_time, estimate
    from pronounlab.study.status import RUNNING, find_unfinished, summarise

    with reported():
        plan, jobs = _plan(targets, configfiles, conda)
        forecast = estimate(plan, jobs, device, plan.site)
    print_rows(["model", "stage", "done", "to run", "why"], summarise(jobs))
    due, unfinished = forecast.total.jobs, find_unfinished(jobs)
    running = sum(state == RUNNING and bool(job.run) for state, job, _ in unfinished)
    print(
        f"\n{len(jobs) - due} of {len(jobs)} jobs are done."
        + f" Time left: {describe_time(forecast, running)}." * bool(due)
    )
    for state, job, tail in unfinished:
        print("\n  | ".join([f"\n{state}: {job.rule}, with the log {job.log}", *tail]))
    if not running and any(Path(".snakemake", "locks").glob("*")):
        print("\nThe folder is locked. If Snakemake was killed, run its command once with --unlock, and then without.")


@app.command(epilog="Example: pronounlab estimate --configfile workflow/studies/demo.yaml")
def estimate(
    targets: Targets = None,
    configfiles: ConfigFiles = None,
    conda: Conda = False,
    device: PlannedDeviceOption = "auto",
    gpu_memory_gb: Annotated[int, typer.Option(min=1, help="Of one of your GPUs.")] = 80,
) -> None:
    """By model and stage: the hours, memory, downloads and disk of what is still to run."""
    from pronounlab.study import estimate as costs
    from pronounlab.study.resources import Cluster
    from pronounlab.study.status import SHARED

    with reported():
        forecast = costs.estimate(*_plan(targets, configfiles, conda), device, Cluster(gpu_memory_gb=gpu_memory_gb))
    if not forecast.costs:
        print("Nothing is left to run.")
        return
    lines = []
    for model in dict.fromkeys(cost.model for cost in forecast.costs):
        own = forecast._replace(costs=[cost for cost in forecast.costs if cost.model == model])
        lines += [(model or SHARED, cost.stage, cost) for cost in own.costs] + [(model or SHARED, "total", own.total)]
    rows = [
        (
            model,
            stage,
            cost.jobs,
            f"{cost.gpu_hours:.2f}",
            f"{cost.cpu_hours:.3f}",
            *(f"{size / 1e9:.{digits}f}" for size, digits in zip(cost[-3:], (1, 1, 2), strict=True)),
        )
        for model, stage, cost in [*lines, ("total", "", forecast.total)]
    ]
    print_rows(
        ["model", "stage", "jobs", "GPU-hours", "CPU-hours", "peak memory (GB)", "download (GB)", "disk (GB)"], rows
    )
    print(f"\nThat is {costs.describe_time(forecast)}, without the downloads. For another device, give --device.")
    for precision, origin in forecast.origins.items():
        print(f"The rates in {precision} are {origin}.")
    if any(origin.startswith("assumed") for origin in forecast.origins.values()):
        print(f"`pronounlab selftest --device {forecast.device}` measures them.")


def _plan(targets: list[str] | None, configfiles: list[Path] | None, conda: bool) -> "tuple[Plan, list[Planned]]":
    from pronounlab.study.dry_run import dry_run

    # As in snakemake, several files may follow one --configfile.
    more = [word for word in targets or [] if word.endswith((".yaml", ".yml"))]
    return dry_run(
        [word for word in targets or [] if word not in more], [*(configfiles or []), *map(Path, more)], conda=conda
    )
