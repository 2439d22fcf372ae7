"""The options and the output that commands have in common."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.errors import InputError, refuse

if TYPE_CHECKING:
    import pandas as pd

    from pronounlab.models.entries import ModelEntry

#: A console of so many columns wraps no table.
UNLIMITED_WIDTH = 100_000

DeviceOption = Annotated[Literal["auto", "cpu", "cuda"], typer.Option()]
ModelName = Annotated[str, typer.Option("--model", help="A hub id or a folder, of a model or of a LoRA adapter.")]
Adapter = Annotated[str | None, typer.Option(help="A LoRA adapter to put on the model.")]
Revision = Annotated[str | None, typer.Option(help="Of a hub model.")]
PrecisionOption = Annotated[Literal["float32", "bfloat16"], typer.Option()]
Bos = Annotated[
    bool | None,
    typer.Option("--bos/--no-bos", help="Put the start-of-text token first, or leave it out.", show_default=False),
]
Modules = Annotated[
    list[str] | None,
    typer.Option(
        "--module", metavar="PART=PATH", help="Where an unlisted architecture keeps a part, such as blocks=h."
    ),
]
StudyOption = Annotated[
    Path | None, typer.Option(help="A finished study, such as results/demo. Needed if there are several.")
]
StudyModel = Annotated[str | None, typer.Option(help="One of the study's models. Needed if there are several.")]
Corpus = Annotated[str | None, typer.Option(help="One of the study's corpora. Needed if there are several.")]
MethodOption = Annotated[str, typer.Option(help="How the neurons were selected.")]
ConfigFiles = Annotated[
    list[Path] | None, typer.Option("--configfile", help="A study file. Repeat it to layer several.")
]


def read_modules(arguments: list[str] | None) -> dict[str, str]:
    """Turn each PART=PATH that --module was given into an entry of a dict."""
    paths = {}
    for argument in arguments or []:
        part, _, path = argument.partition("=")
        paths[part] = path
    return paths


def read_model_entry(model: str) -> "ModelEntry":
    """Make a study's entry of a hub id or a folder. The folder stays as it was typed."""
    from pydantic import ValidationError

    from pronounlab.models.entries import ModelEntry

    # An entry goes by its folder's last name, which `..` does not show.
    path = Path(model).expanduser()
    try:
        entry = ModelEntry.model_validate(str(path.resolve()) if model and path.is_dir() else model)
    except ValidationError:
        raise InputError(f"{model!r} is neither a folder nor a hub id such as `owner/name`.") from None
    return entry.model_copy(update={"path": path}) if entry.path else entry


def check_free(table: "pd.DataFrame", columns: list[str], name: object) -> None:
    """Refuse a user's table, called `name`, that has any of the columns that a command is about to add."""
    taken = [column for column in table if column in columns]
    refuse(name, [f"it already has the column {column!r}. Rename or remove that." for column in taken])


def print_table(table: "pd.DataFrame", digits: int = 6) -> None:
    """Print a table for programs to read, as CSV in UTF-8."""
    from pronounlab.files.tables import to_csv

    sys.stdout.buffer.write(to_csv(table, digits).encode())


def print_rows(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table for people to read, in aligned columns. No cell is wrapped or taken for markup."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(width=UNLIMITED_WIDTH, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(table)
    lines = [line.rstrip() for line in captured.get().splitlines()]
    print("\n".join(lines))
