"""`pronounlab selftest`, which checks and times each kind of model job on this machine."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from pronounlab.cli.shared import DeviceOption, print_rows
from pronounlab.errors import InputError, reported

if TYPE_CHECKING:
    from pronounlab.models.catalogue import Shape
    from pronounlab.selftest.running import Bench, Outcome
    from pronounlab.settings import Precision

app = typer.Typer()

#: Without --shape, the random weights take the shape of this model.
DEFAULT_SHAPES = {
    "cpu": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "cuda": "allenai/OLMo-2-0425-1B-Instruct",
}
#: The bytes of a weight on disk, and those that must be free for each.
BYTES_PER_WEIGHT = 2
FREE_BYTES_PER_WEIGHT = 2.1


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
    from pronounlab.models.loading import choose_device
    from pronounlab.models.shaped import write_shaped
    from pronounlab.selftest.running import Bench, describe_device

    with reported(), TemporaryDirectory() as scratch:
        folder = Path(scratch)
        chosen_device = choose_device(device)
        name = shape or DEFAULT_SHAPES[chosen_device]
        model_shape = _find_shape(name)
        _check_room(folder, model_shape)

        versions = [f"{library} {version}" for library, version in find_versions().items()]
        print(f"Device: {describe_device(chosen_device)}")
        print(f"Versions: {', '.join(versions)}")
        print(f"Shape: {name}, {model_shape.parameters / 1e9:.2f} billion random weights", flush=True)
        write_shaped(model_shape, folder, chosen_device)

        precision: Precision = "bfloat16" if chosen_device == "cuda" else "float32"
        # No name holds this bench, so its weights are freed before the next one loads.
        failed = _run_trials(Bench(name, folder, chosen_device, precision), in_depth=bool(shape))
        if chosen_device == "cuda":
            failed += _run_in_float32(name, folder)
        if failed:
            raise InputError(
                f"{', '.join(failed)} differed from plain transformers, so results here would be wrong. "
                "Try the library versions in envs/constraints.txt."
            )
        print("\nEvery job agrees with plain transformers.")


def _find_shape(name: str) -> "Shape":
    """Look a model's shape up in the catalogue, or read it from the model's folder."""
    from pronounlab.models.catalogue import CATALOGUE
    from pronounlab.models.hub import read_shape

    if name in CATALOGUE:
        return CATALOGUE[name]
    folder = Path(name).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"--shape: {name} is no folder with a config.json. Name one, or one of: {', '.join(CATALOGUE)}."
        )
    return read_shape(name, folder, None)


def _check_room(scratch: Path, shape: "Shape") -> None:
    if shutil.disk_usage(scratch).free < FREE_BYTES_PER_WEIGHT * shape.parameters:
        gigabytes = BYTES_PER_WEIGHT * shape.parameters / 1e9
        raise InputError(f"{scratch.parent} has no room for {gigabytes:.0f} GB of weights. Set TMPDIR.")


def _run_in_float32(name: str, folder: Path) -> list[str]:
    """Try the GPUs in float32 too, in which the head experiments run, and name the jobs that failed."""
    from pronounlab.models.loading import TooLarge
    from pronounlab.selftest.running import Bench

    try:
        bench = Bench(name, folder, "cuda", "float32")
    except TooLarge:
        print("\nIn float32 it does not fit these GPUs, so the head experiments will ask for more of them.")
        return []
    return _run_trials(bench, in_depth=False)


def _run_trials(bench: "Bench", in_depth: bool) -> list[str]:
    """Run and print each kind of job, keep the rates for `estimate`, and name the jobs that failed.

    With `in_depth`, batch sizes and pyvene are timed too.
    """
    from pronounlab.selftest.running import LIMITS, SMALLEST_TIMED
    from pronounlab.study.rates import keep_rates

    print(f"\nIn {bench.precision}, where an error of {LIMITS[bench.precision]} fails:", flush=True)
    outcomes = list(bench.run_all())
    header = ["job", "result", "error", "seconds", "tokens/s", "GFLOP/s", "peak (GB)", "planned (GB)"]
    print_rows(header, [_format_outcome(outcome, bench.model.shape) for outcome in outcomes])

    failed = [f"{outcome.kind} in {bench.precision}" for outcome in outcomes if not outcome.passed]
    if not failed and bench.model.shape.parameters >= SMALLEST_TIMED:
        path = keep_rates(bench.find_rates(outcomes), bench.device, bench.precision)
        print(f"`estimate` will use these rates, from {path}")
    if in_depth:
        _time_batch_sizes(bench)
        failed += _time_pyvene(bench)
    return failed


def _format_outcome(outcome: "Outcome", shape: "Shape") -> list[str]:
    tokens_per_second = outcome.work.tokens / outcome.seconds
    operations_per_second = outcome.work.operations(shape) / outcome.seconds
    return [
        outcome.kind,
        "ok" if outcome.passed else "FAILED",
        f"{outcome.error:.1e}",
        f"{outcome.seconds:.1f}",
        f"{tokens_per_second:,.0f}",
        f"{operations_per_second / 1e9:,.0f}",
        f"{outcome.peak / 1e9:.1f}",
        f"{outcome.planned / 1e9:.1f}",
    ]


def _time_batch_sizes(bench: "Bench") -> None:
    print()
    rows = [(tried, fitted, f"{speed:,.0f}") for tried, fitted, speed in bench.time_batches()]
    print_rows(["batch_size", "that fitted", "tokens/s of scoring"], rows)


def _time_pyvene(bench: "Bench") -> list[str]:
    """Print the time of DAS in pronounlab and through pyvene, and name pyvene's job if it failed."""
    outcomes = bench.time_pyvene()
    if outcomes is None:
        print("pyvene is not installed, so DAS is not timed beside it.")
        return []
    ours, pyvene = outcomes
    ratio = pyvene.seconds / ours.seconds
    print(f"DAS takes {ours.seconds:.1f} s, and {pyvene.seconds:.1f} s through pyvene: {ratio:.1f} times as long.")
    return [] if pyvene.passed else [f"pyvene in {bench.precision}"]
