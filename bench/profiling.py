"""Where the time of one of our workloads goes on a CPU, by torch's profiler."""

from collections import Counter
from typing import Annotated

import torch
import typer

from bench.side import WARM_UP, matrix_rate, seconds
from bench.sides import ours
from bench.workloads import MODEL, Given, model_folder

#: By a part of the operator's name.
KINDS = {
    "matrix products": ("mm", "_linear"),
    "attention": ("attention",),
    "the rotation's solves": ("linalg",),
    "gathering and copying": ("index", "cat", "copy", "scatter", "fill"),
    "norms, activations and other arithmetic": ("aten::",),
}
OTHER = "Python and autograd"


def main(workload: Annotated[str, typer.Argument()] = "das", model: str = MODEL) -> None:
    with model_folder(model) as folder:
        loaded, prepare = ours.load(Given(folder, 1)), getattr(ours, workload)
        prepare(loaded, Given(folder, WARM_UP)).run()
        work = prepare(loaded, Given(folder, 1))
    with torch.profiler.profile() as profile:
        total = seconds(work.run)[0]
    parts = Counter[str]()
    for event in profile.key_averages():
        kind = next((kind for kind, names in KINDS.items() if any(name in event.key for name in names)), OTHER)
        parts[kind] += round(event.self_cpu_time_total)
    parts[OTHER] += round(total * 1e6) - parts.total()
    for kind, microseconds in parts.most_common():
        print(f"{microseconds / 1e6 / total:4.0%} {kind}")
    if work.operations:
        rate = work.operations / parts["matrix products"] / 1e3
        print(f"The unavoidable products run at {rate:.0f} GFLOP/s, and large ones at {matrix_rate() / 1e9:.0f}.")


if __name__ == "__main__":
    typer.run(main)
