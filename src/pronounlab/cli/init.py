"""`pronounlab init`, which writes the folder of a new study."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from pronounlab.cli.shared import read_model_entry
from pronounlab.errors import InputError, refuse, reported
from pronounlab.locations import DEFAULTS, PROJECT
from pronounlab.progress import note

app = typer.Typer()

#: These files of the project go into the new folder as they are.
COPIED = ("Snakefile", "profiles/local/config.yaml", "profiles/slurm/config.yaml")
#: What git must not see of each study under results/. The report, tables, figures and provenance can be shared.
PRIVATE = ("data", "models", "logs", "kept")


@app.command(epilog="Example: pronounlab init my-study --model openai-community/gpt2")
def init(
    folder: Annotated[Path, typer.Argument(help="Where the study will live. No file in it is overwritten.")] = Path(),
    model: Annotated[
        str | None,
        typer.Option(help="A hub id, a folder or an adapter. The study is made to suit it and this machine."),
    ] = None,
    start: Annotated[
        Literal["demo", "binding", "repair", "smoke"] | None,
        typer.Option(
            "--from",
            help="demo: both papers, on few rows. binding: how the model finds a person's pronoun. "
            "repair: making it keep pronouns. smoke: a tiny random model, offline.",
        ),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"],
        typer.Option(help="What the study of --model will run on. On a cluster's login node, give cuda."),
    ] = "auto",
) -> None:
    """Write a study file, the profiles, a Snakefile and a .gitignore, and print the command that runs the study."""
    from pronounlab.settings import name_of

    name = name_of(folder.resolve().name) or "study"
    with reported():
        if model is None and start != "binding" and device == "auto":
            study = _copy_study(start or "demo", name)
            profile = "local"
            planned_device = "cpu"
        else:
            study, profile, planned_device = _suit_study(start, name, model, device, folder)

    files = {path: (PROJECT / path).read_text(encoding="utf-8") for path in COPIED}
    files["study.yaml"] = f"{study}\n# Every key is explained, with its default, in pronounlab's config.yaml.\n"
    if os.path.lexists(folder / ".gitignore"):
        files["results/.gitignore"] = _ignore_private("/")
    else:
        files[".gitignore"] = _ignore_private("/results/") + "\n.snakemake/\n"
    with reported():
        _write_new_files(folder, files)

    if profile == "slurm":
        print(f"{folder} now has study.yaml, the Snakefile and profiles/. Fill in profiles/slurm/config.yaml, and run:")
    else:
        print(f"{folder} now has study.yaml, the Snakefile and profiles/. Edit study.yaml if you like, and then run:")
    print(f"\n  cd {shlex.quote(str(folder))} && snakemake --profile profiles/{profile} --configfile study.yaml\n")
    print(f"That ends in results/{name}/report.html. For its time, run in that folder:")
    print(f"\n  pronounlab estimate --configfile study.yaml --device {planned_device}\n")
    if profile == "local":
        print("On a cluster, fill in profiles/slurm/config.yaml and use that.")
    print(f"Every key of study.yaml is explained, with its default, in {DEFAULTS}")


def _copy_study(start: str, name: str) -> str:
    """Give the text of the packaged study `start`, under a new name."""
    text = (PROJECT / "workflow" / "studies" / f"{start}.yaml").read_text(encoding="utf-8")
    return re.sub(r"(?m)^study: \w+", f'study: "{name}"', text)


def _suit_study(start: str | None, name: str, model: str | None, device: str, folder: Path) -> tuple[str, str, str]:
    """Give the text of a study that suits the model, with its profile and its device. No weights are fetched."""
    from pronounlab.study.machine import UNSEEN_GPUS, choose_precision, find_machine, has_room
    from pronounlab.study.models import check_files, shape_of
    from pronounlab.study.suiting import DEMO_MODEL, suit_study, write_study

    if start == "smoke":
        raise InputError("The study `smoke` has its own model and sizes. Leave out --from, or --model and --device.")
    entry = read_model_entry(DEMO_MODEL if model is None else model)
    shape = shape_of(entry)
    check_files(entry)

    machine = find_machine(device)
    if not has_room(machine, shape, choose_precision(shape, machine)):
        note(f"{entry.name} does not fit the {machine.memory / 1e9:.0f} GB here, so the study is for a cluster.")
        machine = UNSEEN_GPUS

    study = suit_study(start, entry, shape, machine, folder)
    study.settings["study"] = name
    heading = "# Written by `pronounlab init`. The numbers of rows keep it quick: raise them for narrower intervals.\n"
    profile = "slurm" if machine == UNSEEN_GPUS else "local"
    return heading + write_study(study), profile, machine.device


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
    private = "".join(f"{results}*/**/{name}/\n" for name in PRIVATE)  # A study may lie in a subfolder.
    return f"{reason}{private}!{results}*/**/provenance/**/\n"
