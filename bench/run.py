"""Runs each workload for pronounlab and for its peers in turn, checks the answers, and writes the table."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import typer

from bench.workloads import MODEL, PRECISION, TOLERANCE, Given, model_folder
from pronounlab.errors import reported
from pronounlab.files.artifacts import write_text
from pronounlab.files.tables import to_csv
from pronounlab.progress import note


class Peer(NamedTuple):
    name: str
    module: str
    function: str | None = None  # if it is not the workload's name


PATCHERS = [Peer("nnsight", "with_nnsight"), Peer("transformer-lens", "with_lens")]
PLAIN = [Peer("transformers", "plain")]
#: Each row of the table: the workload, and the peers of which the fastest counts.
ROWS = [
    ("das", [Peer("pyvene", "with_pyvene")]),
    ("das", [Peer("released", "with_pyvene", "released")]),
    ("subspace", [Peer("pyvene", "with_pyvene")]),
    ("heads", PATCHERS),
    ("token_map", PATCHERS),
    ("attribution", [Peer("exact", "ours", "exact")]),
    ("patching", PATCHERS),
    ("scoring", PLAIN),
    ("statistics", PLAIN),
    ("rewriting", PLAIN),
]
TOLERANCES = {"subspace": 0.03, "attribution": 1}


def time_side(module: str, function: str, folder: Path, scale: float, runs: int) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "result.json")
        command = [sys.executable, "-m", "bench.side", module, function, *map(str, (folder, scale, runs, output))]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            sys.exit(f"{module} failed at {function}:\n{done.stderr}")
        result: dict[str, Any] = json.loads(output.read_text())
    note(f"{function}, {module}: {', '.join(f'{seconds:.1f}' for seconds in result['seconds'])} s")
    return result


def disagreement(workload: str, ours: Any, theirs: Any) -> float:
    """The largest difference among the numbers that the peer gave, or the share of replies that differ.

    For `attribution` it is how many of the ten largest heads are missed.
    The two sides of DAS take different steps after the first, because their rotations' maps differ.
    """
    ours, theirs = np.array(ours), np.array(theirs)
    if workload == "attribution":
        return float(len(np.setdiff1d(*(np.abs(own).argsort()[-10:] for own in (theirs, ours)))))
    if workload == "rewriting":
        return float(np.mean(ours != theirs))
    differences = np.abs(ours[:, :1] - theirs[:, :1]) if workload == "das" else np.abs(ours - theirs)
    return float(differences[~np.isnan(differences)].max(initial=0))


def describe(side: str, result: dict[str, Any]) -> dict[str, float]:
    times = result["seconds"]
    return {f"{side}_min_s": min(times), f"{side}_max_s": max(times), f"{side}_peak_mb": result["peak_mb"]}


def main(
    only: Annotated[list[str] | None, typer.Argument(help="Workloads or peers. By default, all.")] = None,
    model: str = MODEL,
    scale: Annotated[float, typer.Option(help="Times the usual number of rows.")] = 1,
    runs: int = 3,
    output: Path = Path("results/bench.csv"),
) -> None:
    table: list[dict[str, Any]] = []
    ours: dict[str, dict[str, Any]] = {}
    with reported(), model_folder(model) as folder:
        given = Given(folder, scale)
        for workload, peers in ROWS:
            if only and not {workload, *(peer.name for peer in peers)} & set(only):
                continue
            peers = [peer for peer in peers if peer.name in (only or [])] or peers
            own = ours[workload] = ours.get(workload) or time_side("ours", workload, folder, scale, runs)
            results = {
                peer.name: time_side(peer.module, peer.function or workload, folder, scale, runs) for peer in peers
            }
            worst = max(disagreement(workload, own["answers"], result["answers"]) for result in results.values())
            name, theirs = min(results.items(), key=lambda item: median(item[1]["seconds"]))
            ours_s, peer_s = median(own["seconds"]), median(theirs["seconds"])
            row = {"workload": workload, "peer": name, "ours_s": ours_s, "peer_s": peer_s, "speedup": peer_s / ours_s}
            row |= {**describe("ours", own), **describe("peer", theirs), "rows": given.rows(workload)}
            row |= {"peer_share_timed": theirs["share"], "share_of_limit": None, "gflops": None}
            if own["operations"]:
                rate = median(own["rates"])
                row |= {"share_of_limit": own["operations"] / rate / ours_s, "gflops": rate / 1e9}
            # In bfloat16, rounding decides close choices of a word, and the replies then part ways.
            judged = workload != "rewriting" or PRECISION == "float32"
            table.append(
                row
                | {"disagreement": worst, "agrees": worst <= TOLERANCES.get(workload, TOLERANCE) if judged else None}
            )
            write_text(to_csv(pd.DataFrame(table), digits=4), output)
    print(output.read_text(), end="")
    if any(row["agrees"] is False for row in table):
        sys.exit("The answers of a workload do not agree, so its times mean nothing.")


if __name__ == "__main__":
    typer.run(main)
