"""`pronounlab trace`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pronounlab.cli.shared import Adapter, Device, ModelName, Modules, Precision, Revision, print_table, read_modules
from pronounlab.errors import InputError, reported
from pronounlab.methods.sites import Component, TraceMethod
from pronounlab.progress import note

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
PLOTS = (".png", ".pdf", ".svg")


@app.command(epilog="Example: pronounlab trace --model openai-community/gpt2 indirect-objects --component head")
def trace(
    file: Annotated[
        str,
        typer.Argument(
            help="A table with `base`, `source`, `base_answer` and `source_answer`; or one of the examples reflexives, "
            "indirect-objects and german-pronouns."
        ),
    ],
    model: ModelName,
    component: Annotated[Component, typer.Option(help="What is patched.")] = "residual",
    at: Annotated[
        str, typer.Option(help="last, each, change (the last word that differs), or NAME of a column at_NAME.")
    ] = "last",
    method: Annotated[TraceMethod, typer.Option(help="attribution estimates, and checks the largest.")] = "exact",
    rows: Annotated[bool, typer.Option("--rows", help="A line for each pair and site.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the map into this PNG, PDF or SVG file.")] = None,
    adapter: Adapter = None,
    revision: Revision = None,
    precision: Precision = "float32",
    device: Device = "auto",
    modules: Modules = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the intervals.")] = 0,
) -> None:
    """Patch each site from the source into the base, and print CSV with its effect on the answer, in nats."""
    from pronounlab.api.pairs import Pairs, Site

    with reported():
        if plot and plot.suffix.lower() not in PLOTS:
            raise InputError(f"--plot: {plot} names no format. End it in {', '.join(PLOTS)}.")
        pairs, position = Pairs.read(file), int(at) if at.isdecimal() else at

        from pronounlab.engine.loading import load_named
        from pronounlab.experiments.tasks.ability import measure_ability
        from pronounlab.experiments.tasks.claims import doubt_ability
        from pronounlab.experiments.tasks.maps import tabulate_effects, trace_pairs
        from pronounlab.experiments.tasks.queries import locate

        loaded = load_named(model, revision, precision, device, adapter, read_modules(modules))
        located = locate(loaded, pairs, component, position)  # its messages come before any waiting
        if at == "each" and len({len(base.context) for base in located.bases}) > 1:
            note("Warning: the pairs differ in length, so an index stands for different words. Try a named position.")
        ability = measure_ability(loaded, pairs, seed)
        doubt = doubt_ability(loaded.name, file, ability)
        note(f"Warning: {doubt}" if doubt else f"{loaded.name} is right on {ability['accuracy']:.0%} of the prompts.")
        traced = trace_pairs(
            loaded, pairs, [Site(layer, component, position) for layer in range(loaded.layers)], method
        )
        table = tabulate_effects(loaded, pairs, traced.rows, seed)
        print_table(traced.rows if rows else table, digits=8 if rows else 6)
        if plot:
            _draw(table.assign(model=loaded.name, able=not doubt), plot)


def _draw(table: "pd.DataFrame", path: Path) -> None:
    import matplotlib

    from pronounlab.experiments.style import STYLE
    from pronounlab.experiments.tasks.figures import draw_effects
    from pronounlab.files.artifacts import replacing

    with matplotlib.rc_context(STYLE), replacing(path) as scratch:
        draw_effects(table, ["model"]).savefig(scratch)
