"""`pronounlab compare`, which holds one finished model against another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.cli.shared import print_rows, print_table
from pronounlab.errors import InputError, reported

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()

TableName = Literal["differences", "errors", "heads", "subspaces", "flips"]
TITLES: dict[TableName, str] = {
    "differences": "Accuracy, with the paired difference and its 95% interval",
    "errors": "What each said",
    "heads": "Agreement of the head scores",
    "subspaces": "Angles between the subspaces, in degrees",
    "flips": "Sentences that flipped",
}
#: What the two studies must have, for each table that may be empty for lack of it.
NEEDS = {
    "errors": "the stage `behaviour`",
    "heads": "the stage `heads` in both, and the same layers and heads",
    "subspaces": "the stage `das` in both, the same width, and rotations that no export has left out",
}
RUN_HELP = "A model's name, its folder results/<study>/models/<model>, or a study of one model."


@app.command(epilog="Example: pronounlab compare results/before/models/mine results/after/models/mine")
def compare(
    reference: Annotated[str, typer.Argument(help=RUN_HELP)],
    other: Annotated[str, typer.Argument(help="The model to hold against it, named likewise.")],
    study: Annotated[Path | None, typer.Option(help="Where to look for a name that several studies have.")] = None,
    condition: str = "main",
    table: Annotated[TableName | None, typer.Option(help="Print only this, as CSV.")] = None,
) -> None:
    """Hold a finished model against another, on the same rows, and list the sentences that flipped."""
    from pronounlab.experiments.comparison import finished
    from pronounlab.files.finished import find_named_run

    makers = {
        "differences": finished.compare_accuracy,
        "errors": finished.list_errors,
        "heads": finished.compare_heads,
        "subspaces": finished.compare_subspaces,
        "flips": finished.list_flips,
    }
    with reported():
        runs = [find_named_run(name, study, condition) for name in (reference, other)]
        if table is not None:
            rows = makers[table](runs)
            if rows.empty and table in NEEDS:
                raise InputError(f"--table {table}: there is nothing to compare. It needs {NEEDS[table]}.")
            print_table(rows)
            return
        tables = {name: makers[name](runs) for name in TITLES}

    reference_name, other_name = finished.name_runs(runs)
    print(f"{other_name} against {reference_name}")
    for name, rows in tables.items():
        _print_section(name, rows)


def _print_section(name: TableName, table: "pd.DataFrame") -> None:
    """Print a table under its title, for people to read, or say why it is empty."""
    print(f"\n{TITLES[name]}")
    if table.empty:
        print(f"None: it needs {NEEDS[name]}." if name in NEEDS else "None.")
        return

    if name == "errors":  # which has too many rows and columns for a screen
        intervals = [column for column in table if column.endswith(("_low", "_high"))]
        table = table.query("group == 'overall'").drop(columns=intervals)
    header = [column.replace("_", " ") for column in table]
    cells = table.map(lambda cell: f"{cell:.2f}" if isinstance(cell, float) else cell)
    print_rows(header, cells.to_numpy().tolist())
