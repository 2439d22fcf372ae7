"""`pronounlab init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.errors import InputError, refuse, reported
from pronounlab.locations import DEFAULTS, PROJECT

app = typer.Typer()

COPIED = ("Snakefile", "profiles/local/config.yaml", "profiles/slurm/config.yaml")


@app.command(epilog="Example: pronounlab init my-study")
def init(
    folder: Annotated[Path, typer.Argument(help="Where the study will live. No file in it is overwritten.")],
    start: Annotated[
        Literal["demo", "smoke"],
        typer.Option("--from", help="demo: a small real model on a CPU. smoke: a tiny random one, offline."),
    ] = "demo",
) -> None:
    """Start a study: write a study file, the profiles and a Snakefile, and print the command that runs it."""
    from pronounlab.settings import name_of

    name = name_of(folder.resolve().name) or "study"
    study = (PROJECT / "workflow" / "studies" / f"{start}.yaml").read_text(encoding="utf-8")
    study = re.sub(r"(?m)^study: \w+", f'study: "{name}"', study)
    files = {path: (PROJECT / path).read_text(encoding="utf-8") for path in COPIED}
    files["study.yaml"] = f"{study}\n# Every key is explained, with its default, in\n# {DEFAULTS}\n"
    with reported():
        try:
            taken = [path for path in files if (folder / path).exists()]
            refuse(folder, [f"{path} exists already. Move it, or name another folder." for path in taken])
            for path, text in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{folder}: cannot be written ({error.strerror}). Name another folder.") from None
    print(f"{folder} now has study.yaml, the Snakefile and profiles/. Edit study.yaml if you like, and then run:\n")
    print(f"  cd {shlex.quote(str(folder))} && snakemake --profile profiles/local --configfile study.yaml\n")
    print(f"That ends in results/{name}/report.html. On a cluster, fill in profiles/slurm/config.yaml and use that.")
