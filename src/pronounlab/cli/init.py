"""`pronounlab init`, which writes the folder of a new study."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.errors import InputError, refuse, reported
from pronounlab.locations import DEFAULTS, PROJECT

app = typer.Typer()

#: These files of the project go into the new folder as they are.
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
    files = {path: (PROJECT / path).read_text(encoding="utf-8") for path in COPIED}
    files["study.yaml"] = _study_file(start, name)
    if os.path.lexists(folder / ".gitignore"):
        files["results/.gitignore"] = _ignore_private("/")
    else:
        files[".gitignore"] = _ignore_private("/results/") + "\n.snakemake/\n"
    with reported():
        _write_new_files(folder, files)

    print(f"{folder} now has study.yaml, the Snakefile and profiles/. Edit study.yaml if you like, and then run:\n")
    print(f"  cd {shlex.quote(str(folder))} && snakemake --profile profiles/local --configfile study.yaml\n")
    print(f"That ends in results/{name}/report.html. On a cluster, fill in profiles/slurm/config.yaml and use that.")
    print(f"Every key of study.yaml is explained, with its default, in {DEFAULTS}")


def _study_file(start: str, name: str) -> str:
    """Give the text of the packaged study `start`, under a new name."""
    text = (PROJECT / "workflow" / "studies" / f"{start}.yaml").read_text(encoding="utf-8")
    renamed = re.sub(r"(?m)^study: \w+", f'study: "{name}"', text)
    return f"{renamed}\n# Every key is explained, with its default, in pronounlab's config.yaml.\n"


def _write_new_files(folder: Path, files: dict[str, str]) -> None:
    """Write each text to its path in the folder. If any of the paths exists, nothing is written."""
    try:
        taken = [path for path in files if os.path.lexists(folder / path)]
        refuse(folder, [f"{path} exists already. Move it, or name another folder." for path in taken])
        for path, text in files.items():
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}). Name another folder.") from None


def _ignore_private(results: str) -> str:
    """Write the lines of a .gitignore, from which `results` leads to the studies' folders."""
    reason = "# These hold RUFF's sentences, which its authors ask to keep off the web, and this machine's paths.\n"
    return reason + "".join(f"{results}*/{name}/\n" for name in PRIVATE)
