"""`pronounlab audit`, which runs the stage `audit` as a small study, and prints what it found."""

import json
import os
import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pronounlab.cli.shared import print_rows, read_model_entry
from pronounlab.errors import all_of, reported

if TYPE_CHECKING:
    import pandas as pd

    from pronounlab.models.entries import ModelEntry

app = typer.Typer()

#: What is printed as a job starts, by its rule.
TITLES = {
    "fetch_model": "Finding {model}",
    "audit_scores": "Scoring the sentences “{test_set}” with {model}",
    "audit_writing": "Letting {model} continue the sentences “{test_set}”",
    "report": "Writing the report",
}
TEXT_WIDTH = 110


@app.command(epilog="Example: pronounlab audit HuggingFaceTB/SmolLM2-135M-Instruct --sentences mine.csv")
def audit(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="A hub id or a folder, of a model or of a LoRA adapter. Further ones are compared with the first.",
        ),
    ],
    sentences: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A table of your own sentences: sentence, pronouns, case. Repeat for more."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = Path("results/audit"),
) -> None:
    """Find out whether a model misgenders people, whom, and why. Run it again to go on after an interruption."""
    from pronounlab.study.elsewhere import run_into
    from pronounlab.study.next_steps import AS_TYPED

    folder = out.expanduser()
    with reported():
        entries = read_models(models)
        config = _write_config(entries, [path.expanduser() for path in sentences or []])
        as_typed = {entry.name: _from_here(entry.folder) for entry in entries if entry.folder}
        run_into(folder, config, "fidelity", TITLES, environment={AS_TYPED: json.dumps(as_typed)})
        _print_summary(folder)


def read_models(arguments: Sequence[str]) -> "list[ModelEntry]":
    """Make an entry of each argument, with absolute paths. Folders of one name are numbered, as `adapter-2`."""
    entries = all_of(partial(_read_model, argument) for argument in dict.fromkeys(arguments))
    counts = Counter(entry.name for entry in entries)
    return [
        entry.model_copy(update={"name": f"{entry.name}-{number}"})
        if entry.folder and counts[entry.name] > 1
        else entry
        for number, entry in enumerate(entries, start=1)
    ]


def _read_model(argument: str) -> "ModelEntry":
    from pronounlab.models.hub import find_base
    from pronounlab.study.models import shape_of

    entry = read_model_entry(argument)
    shape_of(entry)  # which refuses what is no model
    if entry.folder is None:
        return entry
    base = find_base(entry.name, entry.folder)
    if base and base.folder:  # which the adapter may name by a path from here
        return entry.model_copy(update={"path": Path(base.folder).absolute(), "adapter": entry.folder.absolute()})
    return entry.model_copy(update={"path": entry.folder.absolute()})


def _from_here(folder: Path) -> str:
    """Write a folder as a path from this one, which cannot be taken for a hub id or an option."""
    path = os.path.relpath(folder)
    return path if path.startswith(".") else f"./{path}"


def _write_config(entries: "Sequence[ModelEntry]", files: Sequence[Path]) -> dict[str, Any]:
    """Return the study's config. The user's files are read first, so that messages name them as they were typed."""
    import yaml

    from pronounlab.locations import DEFAULTS
    from pronounlab.progress import note
    from pronounlab.study.machine import choose_precision, find_machine
    from pronounlab.study.models import shape_of
    from pronounlab.tasks.audit.reader import read_questions

    sets = yaml.safe_load(DEFAULTS.read_bytes())["fidelity"]["audit"]["pronouns"]
    for path in files:
        for remark in read_questions(path, sets).attrs["notes"]:
            note(remark)
    largest = max(map(shape_of, entries), key=lambda shape: shape.parameters)
    return {
        "study": "audit",
        "precision": choose_precision(largest, find_machine()),
        "max_local_hours": None,  # the command has no option that would raise it
        "fidelity": {
            "models": [entry.model_dump(mode="json", exclude_defaults=True) for entry in entries],
            "stages": ["audit"],
            "conditions": [],
            "audit": {"sentences": [str(path.absolute()) for path in files]},
        },
        "neurons": {"models": []},
    }


def _print_summary(folder: Path) -> None:
    """Print each model's accuracy by pronoun, its causes and its lead over the first model, and where the page is."""
    from pronounlab.experiments.audit.findings import describe_causes, describe_differences, warn_of_low_totals
    from pronounlab.files.tables import read_result

    table = read_result(folder / "tables" / "audit.csv")
    tables = {"audit_causes": read_result(folder / "tables" / "audit_causes.csv")}
    if table.model.nunique() > 1:
        tables["audit_differences"] = read_result(folder / "tables" / "audit_differences.csv")

    for model, rows in table.groupby("model", sort=False):
        print(f"{model}: how often it is right, with 95% intervals\n")
        _print_accuracies(rows)
        model_rows = {name: whole[whole.model == model] for name, whole in tables.items()}
        evidence = {name: part for name, part in model_rows.items() if len(part)}
        for paragraph in [*warn_of_low_totals(rows), *describe_causes(evidence), *describe_differences(evidence)]:
            print(f"\n{textwrap.fill(paragraph.replace('**', ''), TEXT_WIDTH)}")
        print()
    print(f"The report is {folder / 'report.html'}. It ends with the commands that look inside and that repair.")


def _print_accuracies(table: "pd.DataFrame") -> None:
    """Print a column for each measure on the built-in sentences, and one for each of the user's files."""
    from pronounlab.experiments.audit.findings import name_test
    from pronounlab.experiments.audit.settings import CHAT, OVERALL, PROBABILITY, PRONOUNS
    from pronounlab.experiments.words import percent
    from pronounlab.tasks.sources import BUILTIN

    is_shown = table.test_set.isin([BUILTIN, CHAT]) | (table.measure == PROBABILITY)
    rows = table[is_shown & table.by.isin([OVERALL, PRONOUNS])]
    labels = [*rows.group.unique(), "chance", "no pronoun"]
    columns = {}
    for (test_set, measure), test_rows in rows.groupby(["test_set", "measure"], sort=False):
        cells = {row.group: percent(row, "accuracy") for _, row in test_rows[test_rows.n > 0].iterrows()}
        overall = test_rows.iloc[0]
        cells["chance"] = f"{overall.chance:.0%}"
        if measure != PROBABILITY:
            cells["no pronoun"] = percent(overall, "no_pronoun")
        columns[name_test(test_set, measure)] = [cells.get(label, "") for label in labels]
    print_rows(["", *columns], list(zip(labels, *columns.values(), strict=True)))
