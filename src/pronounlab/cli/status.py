"""`pronounlab status`."""

from pathlib import Path
from typing import Annotated

import typer

from pronounlab.cli.shared import ConfigFiles, print_rows
from pronounlab.errors import reported

app = typer.Typer()


@app.command(epilog="Example: pronounlab status --configfile workflow/studies/demo.yaml")
def status(
    targets: Annotated[list[str] | None, typer.Argument(help="As for snakemake. By default, the whole study.")] = None,
    configfiles: ConfigFiles = None,
    conda: Annotated[bool, typer.Option("--conda", help="The study runs in the conda environment.")] = False,
) -> None:
    """By model and stage: what is done, what would run and why, and the logs of what failed. It runs nothing."""
    from pronounlab.study.dry_run import dry_run
    from pronounlab.study.status import describe_unfinished, summarise

    # As in snakemake, several files may follow one --configfile.
    more = [word for word in targets or [] if word.endswith((".yaml", ".yml"))]
    with reported():
        wanted = [word for word in targets or [] if word not in more]
        _, jobs = dry_run(wanted, [*(configfiles or []), *map(Path, more)], conda=conda)
    print_rows(["model", "stage", "done", "to run", "why"], summarise(jobs))
    due = sum(job.reason is not None for job in jobs)
    print(f"\n{len(jobs) - due} of {len(jobs)} jobs are done.")
    for report in describe_unfinished(jobs):
        print(f"\n{report}")
