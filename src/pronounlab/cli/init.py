"""`pronounlab init`."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.errors import InputError, refuse, reported
from pronounlab.locations import DEFAULTS, PROJECT

app = typer.Typer()

COPIED = ("Snakefile", "profiles/local/config.yaml", "profiles/slurm/config.yaml")
#: What git must not see of each study under results/. The report, tables, figures and provenance can be shared.
PRIVATE = ("data", "models", "logs", "kept")


@app.command(epilog="Example: pronounlab init my-study")
def init(
    folder: Annotated[Path, typer.Argument(help="Where the study will live. No file in it is overwritten.")],
    start: Annotated[
        Literal["demo", "smoke"],
        typer.Option("--from", help="demo: a small real model on a CPU. smoke: a tiny random one, offline."),
    ] = "demo",
) -> None:
    """Write a study file, the profiles, a Snakefile and a .gitignore, and print the command that runs the study."""
    from pronounlab.settings import name_of

    name = name_of(folder.resolve().name) or "study"
    study = (PROJECT / "workflow" / "studies" / f"{start}.yaml").read_text(encoding="utf-8")
    study = re.sub(r"(?m)^study: \w+", f'study: "{name}"', study)
    files = {path: (PROJECT / path).read_text(encoding="utf-8") for path in COPIED}
    files["study.yaml"] = f"{study}\n# Every key is explained, with its default, in pronounlab's config.yaml.\n"
    if os.path.lexists(folder / ".gitignore"):
        files["results/.gitignore"] = _ignore_private("/")
    else:
        files[".gitignore"] = _ignore_private("/results/") + "\n.snakemake/\n"
    with reported():
        try:
            taken = [path for path in files if os.path.lexists(folder / path)]
            refuse(folder, [f"{path} exists already. Move it, or name another folder." for path in taken])
            for path, text in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{folder}: cannot be written ({error.strerror}). Name another folder.") from None
    print(f"{folder} now has study.yaml, the Snakefile and profiles/. Edit study.yaml if you like, and then run:\n")
    print(f"  cd {shlex.quote(str(folder))} && snakemake --profile profiles/local --configfile study.yaml\n")
    print(f"That ends in results/{name}/report.html. On a cluster, fill in profiles/slurm/config.yaml and use that.")
    print(f"Every key of study.yaml is explained, with its default, in {DEFAULTS}")


def _ignore_private(results: str) -> str:
    """Write the lines of a .gitignore, from which `results` leads to the studies' folders."""
    reason = "# These hold RUFF's sentences, which its authors ask to keep off the web, and this machine's paths.\n"
    return reason + "".join(f"{results}*/{name}/\n" for name in PRIVATE)
