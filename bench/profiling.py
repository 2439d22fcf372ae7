"""Where the time of one of our workloads goes on a CPU, by torch's profiler."""

from collections import Counter
from typing import Annotated

import torch
import typer

from bench.side import WARM_UP, matrix_rate, timed
from bench.sides import ours
from bench.workloads import MODEL, Inputs, model_folder

#: Each kind of operator, with the parts of names that mark it. The first match counts.
KINDS = {
    "matrix products": ("mm", "_linear"),
    "attention": ("attention",),
    "the rotation's solves": ("linalg",),
    "gathering and copying": ("index", "cat", "copy", "scatter", "fill"),
    "norms, activations and other arithmetic": ("aten::",),
}
OTHER = "Python and autograd"


def kind_of(operator: str) -> str:
    for kind, marks in KINDS.items():
        if any(mark in operator for mark in marks):
            return kind
    return OTHER


def main(workload: Annotated[str, typer.Argument()] = "das", model: str = MODEL) -> None:
    prepare = getattr(ours, workload)
    with model_folder(model) as folder:
        loaded = ours.load(Inputs(folder, scale=1))
        prepare(loaded, Inputs(folder, WARM_UP)).run()
        prepared = prepare(loaded, Inputs(folder, scale=1))
    with torch.profiler.profile() as profile:
        seconds = timed(prepared.run).seconds

    microseconds = Counter[str]()
    for event in profile.key_averages():
        microseconds[kind_of(event.key)] += round(event.self_cpu_time_total)
    microseconds[OTHER] += round(seconds * 1e6) - microseconds.total()
    for kind, taken in microseconds.most_common():
        print(f"{taken / 1e6 / seconds:4.0%} {kind}")
    if prepared.operations:
        gigaflops = prepared.operations / microseconds["matrix products"] / 1e3
        print(f"The unavoidable products run at {gigaflops:.0f} GFLOP/s, and large ones at {matrix_rate() / 1e9:.0f}.")


if __name__ == "__main__":
    typer.run(main)
