"""`pronounlab status` and `pronounlab estimate`, which plan a study and run nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.cli.shared import ConfigFiles, print_rows
from pronounlab.errors import reported

if TYPE_CHECKING:
    from pronounlab.study.dry_run import Planned
    from pronounlab.study.estimate import Cost, Forecast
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
    """Show by model and stage what is done, what would run and why, what runs or has died, and the time left."""
    from pronounlab.study.estimate import describe_time, estimate
    from pronounlab.study.status import RUNNING, find_unfinished, summarise

    with reported():
        plan, jobs = _plan(targets, configfiles, conda)
        forecast = estimate(plan, jobs, device, plan.site)
    print_rows(["model", "stage", "done", "to run", "why"], summarise(jobs))

    due = forecast.total.jobs
    unfinished = find_unfinished(jobs)
    running = len([job for state, job, _ in unfinished if state == RUNNING and job.run])  # of those with a model
    progress = f"{len(jobs) - due} of {len(jobs)} jobs are done."
    if due:
        progress += f" Time left: {describe_time(forecast, running)}."
    print(f"\n{progress}")

    for state, job, log_tail in unfinished:
        print(f"\n{state}: {job.rule}, with the log {job.log}")
        for line in log_tail:
            print(f"  | {line}")
    if not running and any(Path(".snakemake", "locks").glob("*")):
        print("\nThe folder is locked. If Snakemake was killed, run its command once with --unlock, and then without.")


@app.command(epilog="Example: pronounlab estimate --configfile workflow/studies/demo.yaml")
def estimate(
    targets: Targets = None,
    configfiles: ConfigFiles = None,
    conda: Conda = False,
    device: PlannedDeviceOption = "auto",
    gpu_memory_gb: Annotated[int, typer.Option(min=1, help="Of one of your GPUs.")] = 80,
    recording_disk_mb: Annotated[int | None, typer.Option(min=0, help="As in your profile, if that sets it.")] = None,
) -> None:
    """Show by model and stage the hours, memory, downloads and disk of what is still to run."""
    from pronounlab.study.estimate import describe_sharing, describe_time
    from pronounlab.study.estimate import estimate as forecast_costs
    from pronounlab.study.resources import Cluster

    with reported():
        plan, jobs = _plan(targets, configfiles, conda)
        forecast = forecast_costs(plan, jobs, device, Cluster(gpu_memory_gb=gpu_memory_gb), recording_disk_mb)
    if not forecast.costs:
        print("Nothing is left to run.")
        return

    _print_costs(forecast)
    print(f"\nThat is {describe_time(forecast)}, without the downloads. For another device, give --device.")
    if describe_sharing(forecast):
        print(describe_sharing(forecast))
    for precision, origin in forecast.origins.items():
        print(f"The rates in {precision} are {origin}.")
    if any(origin.startswith("assumed") for origin in forecast.origins.values()):
        print(f"`pronounlab selftest --device {forecast.device}` measures them.")


def _print_costs(forecast: "Forecast") -> None:
    """Print a row for each model and stage, a total for each model, and the total of all."""
    from pronounlab.study.status import SHARED

    rows = []
    for model in dict.fromkeys(cost.model for cost in forecast.costs):
        model_name = model or SHARED
        model_costs = [cost for cost in forecast.costs if cost.model == model]
        model_total = forecast._replace(costs=model_costs).total
        rows += [[model_name, cost.stage, *_format_cost(cost)] for cost in model_costs]
        rows.append([model_name, "total", *_format_cost(model_total)])
    rows.append(["total", "", *_format_cost(forecast.total)])
    header = ["model", "stage", "jobs", "GPU-hours", "CPU-hours", "peak memory (GB)", "download (GB)", "disk (GB)"]
    print_rows(header, rows)


def _format_cost(cost: "Cost") -> list[str]:
    return [
        str(cost.jobs),
        f"{cost.gpu_hours:.2f}",
        f"{cost.cpu_hours:.3f}",
        f"{cost.memory / 1e9:.1f}",
        f"{cost.download / 1e9:.1f}",
        f"{cost.disk / 1e9:.2f}",
    ]


def _plan(arguments: list[str] | None, configfiles: list[Path] | None, conda: bool) -> "tuple[Plan, list[Planned]]":
    """Make a dry run. As in snakemake, several files may follow one --configfile, and they arrive as arguments."""
    from pronounlab.study.dry_run import dry_run

    targets = []
    files = list(configfiles or [])
    for argument in arguments or []:
        if argument.endswith((".yaml", ".yml")):
            files.append(Path(argument))
        else:
            targets.append(argument)
    return dry_run(targets, files, conda=conda)
