"""`pronounlab selftest`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from pronounlab.cli.shared import DeviceOption, print_rows
from pronounlab.errors import InputError, reported

if TYPE_CHECKING:
    from pronounlab.models.catalogue import Shape
    from pronounlab.selftest.running import Bench

app = typer.Typer()

SHAPES = {"cpu": "HuggingFaceTB/SmolLM2-135M-Instruct", "cuda": "allenai/OLMo-2-0425-1B-Instruct"}


@app.command(epilog="Example: pronounlab selftest --device cuda --shape meta-llama/Llama-3.1-8B-Instruct")
def selftest(
    device: DeviceOption = "auto",
    shape: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="One of the papers' models, or a folder. Also times pyvene and batch sizes."
        ),
    ] = None,
) -> None:
    """Run each kind of model job on random weights, offline, and hold it to plain transformers."""
    from pronounlab.experiments.worker import find_versions
    from pronounlab.models.loading import TooLarge, choose_device
    from pronounlab.models.shaped import write_shaped
    from pronounlab.selftest.running import Bench, describe_device

    with reported(), TemporaryDirectory() as folder:
        chosen, failed = choose_device(device), []
        name = shape or SHAPES[chosen]
        found = _find_shape(name, Path(folder))
        print(f"Device: {describe_device(chosen)}")
        print("Versions:", ", ".join(f"{library} {version}" for library, version in find_versions().items()))
        print(f"Shape: {name}, {found.parameters / 1e9:.2f} billion random weights", flush=True)
        write_shaped(found, Path(folder), chosen)
        failed += _report(Bench(name, Path(folder), chosen, "bfloat16" if chosen == "cuda" else "float32"), bool(shape))
        if chosen == "cuda":  # the head experiments run in float32
            try:
                bench = Bench(name, Path(folder), chosen, "float32")
            except TooLarge:
                print("\nIn float32 it does not fit these GPUs, so the head experiments will ask for more of them.")
            else:
                failed += _report(bench, in_depth=False)
        if failed:
            raise InputError(
                f"{', '.join(failed)} differed from plain transformers, so results here would be wrong. "
                "Try the library versions in envs/constraints.txt."
            )
        print("\nEvery job agrees with plain transformers.")


def _find_shape(name: str, scratch: Path) -> "Shape":
    import shutil

    from pronounlab.models.catalogue import CATALOGUE
    from pronounlab.models.hub import read_shape

    if not (name in CATALOGUE or (folder := Path(name).expanduser()).is_dir()):
        raise InputError(
            f"--shape: {name} is no folder with a config.json. Name one, or one of: {', '.join(CATALOGUE)}."
        )
    shape = CATALOGUE.get(name) or read_shape(name, folder, None)
    if shutil.disk_usage(scratch).free < 2.1 * shape.parameters:
        raise InputError(
            f"{scratch.parent} has no room for {2 * shape.parameters / 1e9:.0f} GB of weights. Set TMPDIR."
        )
    return shape


def _report(bench: "Bench", in_depth: bool) -> list[str]:
    """Returns the jobs that failed."""
    from pronounlab.selftest.running import LIMITS, SMALLEST_TIMED
    from pronounlab.study.rates import keep_rates

    print(f"\nIn {bench.precision}, where an error of {LIMITS[bench.precision]} fails:", flush=True)
    outcomes = list(bench.run_all())
    rows = [
        (
            *(each.kind, "ok" if each.passed else "FAILED", f"{each.error:.1e}", f"{each.seconds:.1f}"),
            *(
                f"{each.work.tokens / each.seconds:,.0f}",
                f"{each.work.operations(bench.model.shape) / each.seconds / 1e9:,.0f}",
            ),
            *(f"{each.peak / 1e9:.1f}", f"{each.planned / 1e9:.1f}"),
        )
        for each in outcomes
    ]
    print_rows(["job", "result", "error", "seconds", "tokens/s", "GFLOP/s", "peak (GB)", "planned (GB)"], rows)
    failed = [f"{each.kind} in {bench.precision}" for each in outcomes if not each.passed]
    if not failed and bench.model.shape.parameters >= SMALLEST_TIMED:
        path = keep_rates(bench.find_rates(outcomes), bench.device, bench.precision)
        print(f"`estimate` will use these rates, from {path}")
    if in_depth:
        print()
        batches = [(tried, fitted, f"{speed:,.0f}") for tried, fitted, speed in bench.time_batches()]
        print_rows(["batch_size", "that fitted", "tokens/s of scoring"], batches)
        if (timed := bench.time_pyvene()) is None:
            print("pyvene is not installed, so DAS is not timed beside it.")
        else:
            ours, theirs = timed
            ratio = f"{theirs.seconds / ours.seconds:.1f} times as long"
            print(f"DAS takes {ours.seconds:.1f} s, and {theirs.seconds:.1f} s through pyvene: {ratio}.")
            failed += [] if theirs.passed else [f"pyvene in {bench.precision}"]
    return failed
