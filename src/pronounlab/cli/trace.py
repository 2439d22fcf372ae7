"""`pronounlab trace`, which patches one component of every layer in a user's pairs."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pronounlab.cli.shared import (
    Adapter,
    Bos,
    DeviceOption,
    ModelName,
    Modules,
    PrecisionOption,
    Revision,
    print_table,
    read_modules,
)
from pronounlab.cli.trace_circuit import CircuitOptions
from pronounlab.errors import InputError, reported
from pronounlab.files.anonymous import without_folders
from pronounlab.methods.sites import (
    LAST,
    PART_PRECISION,
    Component,
    Patch,
    Site,
    TraceMethod,
    needs_float32,
    read_target,
)
from pronounlab.progress import note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pronounlab.api.pairs import Pairs
    from pronounlab.models.adapter import LoadedModel

app = typer.Typer()

#: For each format of a figure, the field of its metadata that names the program.
CREATOR_FIELDS = {".png": "Software", ".pdf": "Creator", ".svg": "Creator"}
#: That field holds this text, by which the command knows a figure that it may replace.
SIGNATURE = "Drawn by pronounlab trace"
#: The rows of single pairs are printed with so many digits, which is more than their means get.
PAIR_DIGITS = 8


@app.command(epilog="Example: pronounlab trace --model openai-community/gpt2 indirect-objects --component head")
def trace(
    file: Annotated[
        str,
        typer.Argument(
            help="A table with `base`, `source`, `base_answer` and `source_answer`, and perhaps `predicts_NAME` and "
            "`control`; or an example: reflexives, indirect-objects, new-names, german-pronouns or mention-order."
        ),
    ],
    model: ModelName,
    component: Annotated[
        Component | None, typer.Option(help="What is patched.", show_default="residual, or with --to head")
    ] = None,
    to: Annotated[
        list[str] | None,
        typer.Option(
            help="Follow only the paths to `logits`, or to a head's query, key or value, such as 9.9:query. Several "
            "receivers, with commas between them, are patched together."
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            help="last, each, change (the last word that differs), or NAME of a column at_NAME.",
            show_default="last, or with --circuit all named positions",
        ),
    ] = None,
    method: Annotated[TraceMethod, typer.Option(help="attribution estimates, and checks the largest.")] = "exact",
    attention: Annotated[
        list[str] | None,
        typer.Option(metavar="LAYER.HEAD", help="Patch nothing, and say what these heads attend to, such as 9.6,9.9."),
    ] = None,
    by: Annotated[
        Literal["position", "word"] | None, typer.Option(help="What --attention is summed by. By default, position.")
    ] = None,
    circuit: Annotated[
        bool, typer.Option("--circuit", help="Find a few heads that carry the effect, and test them on other groups.")
    ] = False,
    hypothesis: Annotated[
        str | None, typer.Option(help="Whose effect the circuit carries.", show_default="the table's first")
    ] = None,
    through: Annotated[
        str | None,
        typer.Option(
            metavar="[LAYER:]POSITION", help="Seek the circuit of this whole vector. Without a layer, it is the best."
        ),
    ] = None,
    side: Annotated[
        Literal["before", "after"] | None,
        typer.Option(help="Where the circuit's heads lie from that vector.", show_default="after"),
    ] = None,
    share: Annotated[float | None, typer.Option(help="Of the effect, which the circuit must carry.")] = None,
    most: Annotated[int | None, typer.Option(min=1, help="The most heads that the circuit may have.")] = None,
    tables: Annotated[Path | None, typer.Option(help="Write the circuit's four tables into this new folder.")] = None,
    rows: Annotated[bool, typer.Option("--rows", help="A line for each pair and site.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the effects into this PNG, PDF or SVG file.")] = None,
    bos: Bos = None,
    adapter: Adapter = None,
    revision: Revision = None,
    precision: PrecisionOption = "float32",
    device: DeviceOption = "auto",
    modules: Modules = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the intervals, and of a circuit's held-out groups.")] = 0,
) -> None:
    """Patch each site from the source into the base, and print CSV with its effect on the answer, in nats.

    A column predicts_NAME adds the hypothesis NAME, and the effect of a column `control` is subtracted.
    Paths, and all components but the residual stream, run in float32, since bfloat16 rounds by more than their effects.
    """
    from pronounlab.api.pairs import Pairs

    with reported():
        if plot:
            _check_plot(plot)
        pairs = Pairs.read(file, bos=bos)
        position = _read_position(at)
        attending = [_read_head(text, position) for text in _split_at_commas(attention)]
        patches_sites = rows or component is not None or to or method != "exact"
        if circuit and (patches_sites or attending):
            raise InputError(
                "--circuit cannot go with --component, --to, --method, --rows or --attention. Run it alone."
            )
        circuit_options = CircuitOptions(hypothesis, through, side, share, most, tables)
        circuit_options.check(pairs, circuit)
        if attending and patches_sites:
            raise InputError("--attention patches nothing. Leave the options of patching out.")
        if by and not attending:
            raise InputError("--by sums up attention. Add a head, such as --attention 9.9.")
        target = read_target(_split_at_commas(to)) if to else None
        if at is None and isinstance(target, tuple) and any(site.component != "query" for site in target):
            note("Keys and values are those of the last token. For what a head reads at another word, add --at NAME.")
        if component is None:
            component = "residual" if target is None and not circuit else "head"
        if (target is not None or needs_float32([component])) and precision != PART_PRECISION:
            note(f"The model runs in {PART_PRECISION}, because {precision} would hide such small effects.")
            precision = PART_PRECISION

        # These import torch, which is slow, so mistakes are named first.
        from pronounlab.engine.loading import load_named
        from pronounlab.experiments.tracing.circuit_figure import draw_circuit
        from pronounlab.experiments.tracing.figures import draw_effects
        from pronounlab.experiments.tracing.maps import check_sites, tabulate_effects, trace_pairs
        from pronounlab.experiments.tracing.queries import describe_first_pair
        from pronounlab.methods.paths import choose_senders

        loaded = load_named(model, revision, precision, device, adapter=adapter, modules=read_modules(modules))
        if attending:
            _show_attention(loaded, pairs, attending, by or "position", plot, seed)
            return
        sites: list[Patch] = [Site(layer, component, position) for layer in range(loaded.layers)]
        if target is not None:
            sites = choose_senders(loaded, sites, target)
        check_sites(loaded, pairs, sites)
        note(describe_first_pair(loaded, pairs))
        _report_hypotheses(pairs)
        _report_ability(loaded, pairs, seed)
        if circuit:
            found = circuit_options.run(loaded, pairs, [] if at is None else [position], seed)
            if plot:
                _draw(lambda: draw_circuit(found), plot)
            return

        averaged = plot is not None or not rows
        pair_effects = trace_pairs(loaded, pairs, sites, method, averaged, to=target, effects_only=not rows)
        site_effects = tabulate_effects(loaded, pairs, pair_effects, seed)
        if rows:
            print_table(pair_effects, digits=PAIR_DIGITS)
        else:
            print_table(site_effects)
        if plot:
            named_effects = site_effects.assign(model=without_folders(loaded.name))
            _draw(lambda: draw_effects(named_effects, by=["model"]), plot)


def _split_at_commas(texts: list[str] | None) -> list[str]:
    """List the entries of an option that may be repeated, and may have several entries with commas between them."""
    return [entry.strip() for text in texts or [] for entry in text.split(",")]


def _read_position(text: str | None) -> str | int:
    if text is None:
        return LAST
    return int(text) if text.isdecimal() else text


def _read_head(text: str, position: str | int) -> Site:
    """Read a head such as 9.6, or 9 for all the heads of a layer."""
    match = re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?", text)
    if match is None:
        raise InputError(f"--attention: {text!r} is no head. Give its layer and its number, such as 9.6.")
    layer, head = match.groups()
    return Site(int(layer), "attention_weights", position, head=None if head is None else int(head))


def _show_attention(
    model: "LoadedModel", pairs: "Pairs", sites: list[Site], by: str, plot: Path | None, seed: int
) -> None:
    """Print what the sites' heads attend to in the bases, and perhaps draw it."""
    from pronounlab.experiments.tracing.attention import measure_attention
    from pronounlab.experiments.tracing.attention_figure import draw_attention

    table = measure_attention(model, pairs, sites, by, seed)
    print_table(table)
    if plot:
        _draw(lambda: draw_attention(table), plot)


def _report_hypotheses(pairs: "Pairs") -> None:
    """Tell the user which pairs cannot tell two hypotheses apart, or can show no effect for one."""
    from pronounlab.tasks.pairs.predictions import count_uninformative, describe_agreements

    for sentence in describe_agreements(pairs.predictions):
        note(f"Warning: {sentence}")
    for row in count_uninformative(pairs.predictions, pairs.frame.base_answer).itertuples():
        if row.n_base > 0:
            share = f"{row.n_base} of {len(pairs)}"
            note(f"`{row.hypothesis}` predicts the base's answer in {share} pairs, whose effect is 0.")


def _report_ability(model: "LoadedModel", pairs: "Pairs", seed: int) -> None:
    """Tell the user how well the model does the task. A model that fails is traced all the same."""
    from pronounlab.experiments.tracing.ability import measure_ability
    from pronounlab.methods.ability import doubt_ability

    ability = measure_ability(model, pairs, seed)
    doubt = doubt_ability(model.name, pairs.name, ability)
    if doubt:
        note(f"Warning: {doubt}")
    else:
        note(f"{model.name} is right on {ability['accuracy']:.0%} of the prompts.")


def _check_plot(path: Path) -> None:
    """Refuse a name without a format, and any file that this command did not draw."""
    if path.suffix.lower() not in CREATOR_FIELDS:
        raise InputError(f"--plot: {path} names no format. End it in {', '.join(CREATOR_FIELDS)}.")
    if os.path.lexists(path) and not _is_signed(path):
        raise InputError(f"--plot: {path} exists, and `trace` did not draw it. Choose another name, or move it away.")


def _is_signed(path: Path) -> bool:
    try:
        return SIGNATURE.encode() in path.read_bytes()
    except OSError:
        return False


def _draw(draw: Callable[[], "Figure"], path: Path) -> None:
    """Draw a figure in the project's style, into a file that carries the signature."""
    import matplotlib

    from pronounlab.experiments.style import STYLE
    from pronounlab.files.artifacts import replacing

    _check_plot(path)  # again, since patching can take hours
    creator_field = CREATOR_FIELDS[path.suffix.lower()]
    with matplotlib.rc_context(STYLE), replacing(path) as scratch:
        draw().savefig(scratch, metadata={creator_field: SIGNATURE})
