"""The options and the output that commands have in common."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.errors import refuse

if TYPE_CHECKING:
    import pandas as pd

Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option()]
Study = Annotated[
    Path | None, typer.Option(help="A finished study, such as results/demo. Needed if there are several.")
]
StudyModel = Annotated[str | None, typer.Option(help="One of the study's models. Needed if there are several.")]
Corpus = Annotated[str | None, typer.Option(help="One of the study's corpora. Needed if there are several.")]
Method = Annotated[str, typer.Option(help="How the neurons were selected.")]


def check_free(table: "pd.DataFrame", columns: list[str], name: object) -> None:
    refuse(
        name, [f"it already has the column {column!r}. Rename or remove that." for column in table if column in columns]
    )


def print_table(table: "pd.DataFrame", digits: int = 6) -> None:
    from pronounlab.report.tables import to_csv

    sys.stdout.buffer.write(to_csv(table, digits).encode())
