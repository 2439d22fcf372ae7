"""`pronounlab export`, which writes a study as one archive that is fit to publish."""

import math
from pathlib import Path
from typing import Annotated

import typer

from pronounlab.errors import reported
from pronounlab.progress import note

app = typer.Typer()

MB = 1e6


@app.command(epilog="Example: pronounlab export results/demo demo.zip")
def export(
    study: Annotated[Path, typer.Argument(help="The study's folder, such as results/demo.")],
    archive: Annotated[Path, typer.Argument(help="A new file, whose name ends in .zip.")],
    max_tensor_mb: Annotated[float, typer.Option(min=0, help="A larger file of tensors is left out.")] = 5,
    all_tensors: Annotated[bool, typer.Option("--all-tensors", help="Leave out no tensors.")] = False,
    my_sentences: Annotated[
        bool, typer.Option("--my-sentences", help="Publish the sentences of your corpora and audit files too.")
    ] = False,
    skip_stale: Annotated[
        bool, typer.Option("--skip-stale", help="Leave stale results out, in place of refusing the study.")
    ] = False,
    configfiles: Annotated[
        list[Path] | None, typer.Option("--configfile", help="A study file, in place of the last run's settings.")
    ] = None,
) -> None:
    """Write a study as one zip, with its methods and citations, and with no RUFF sentence, full path or key."""
    from pronounlab.export.archive import export_study
    from pronounlab.export.contents import Choices
    from pronounlab.files.finished import find_study

    choices = Choices(users_text=my_sentences, max_tensor_bytes=math.inf if all_tensors else max_tensor_mb * MB)
    with reported():
        exported = export_study(find_study(study), archive, configfiles or [], choices, skip_stale)

    size = archive.stat().st_size / MB
    note(f"{archive} has {exported.files} files in {size:.1f} MB. Under results/, it unpacks to {exported.name}/.")
    for reason, count in sorted(exported.left_out.items()):
        note(f"  {count} left out, each of which {reason}")
    if exported.coded:
        note(f"  {exported.coded} with codes in place of sentences")
    if exported.undone:
        note(f"Warning: the study is not finished. The export lacks the results of {exported.undone} of its jobs.")
