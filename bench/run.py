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

from bench.side import SideResult
from bench.study_row import measure_study
from bench.workloads import MODEL, PRECISION, TOLERANCE, Inputs, model_folder
from pronounlab.errors import reported
from pronounlab.files.artifacts import write_text
from pronounlab.files.tables import to_csv
from pronounlab.progress import note


class Peer(NamedTuple):
    name: str
    module: str  # in bench/sides
    function: str | None = None  # if it is not the workload's name


PATCHERS = [Peer("nnsight", "with_nnsight"), Peer("transformer-lens", "with_lens")]
PLAIN = [Peer("transformers", "plain")]
#: Each row of the table: the workload, and the peers of which the fastest counts.
COMPARISONS = [
    ("das", [Peer("pyvene", "with_pyvene")]),
    ("das", [Peer("released", "with_pyvene", "released")]),
    ("subspace", [Peer("pyvene", "with_pyvene")]),
    ("heads", PATCHERS),
    ("paths", PATCHERS),
    ("token_map", PATCHERS),
    ("attribution", [Peer("exact", "ours", "exact")]),
    ("patching", PATCHERS),
    ("scoring", PLAIN),
    ("statistics", PLAIN),
    ("rewriting", PLAIN),
    ("sampling", PLAIN),
]
#: The workloads whose answers are texts.
WRITING = ("rewriting", "sampling")
#: In the units of `disagreement`: an IIA, and a number of heads. The other workloads have TOLERANCE.
TOLERANCES = {"subspace": 0.03, "attribution": 1}
if PRECISION == "float32":
    TOLERANCES["paths"] = 2e-5  # nats: a whole path's effect can lie within the usual tolerance
TOP_HEADS = 10


def time_side(module: str, function: str, inputs: Inputs, runs: int) -> SideResult:
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "result.json")
        arguments = [module, function, inputs.folder, inputs.scale, runs, output]
        command = [sys.executable, "-m", "bench.side", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            sys.exit(f"{module} failed at {function}:\n{process.stderr}")
        result = SideResult(**json.loads(output.read_text()))
    times = ", ".join(f"{seconds:.1f}" for seconds in result.seconds)
    note(f"{function}, {module}: {times} s")
    return result


def disagreement(workload: str, ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return the largest difference among the numbers that the peer gave.

    For `attribution` it is how many of the ten largest heads are missed, and for texts the share that differ.
    """
    if workload == "attribution":
        our_top = np.abs(ours).argsort()[-TOP_HEADS:]
        their_top = np.abs(theirs).argsort()[-TOP_HEADS:]
        return float(len(np.setdiff1d(their_top, our_top)))
    if workload in WRITING:
        return float(np.mean(ours != theirs))
    if workload == "das":  # The two sides take different steps after the first, because their rotations' maps differ.
        ours = ours[:, :1]
        theirs = theirs[:, :1]
    differences = np.abs(ours - theirs)
    return float(differences[~np.isnan(differences)].max(initial=0))


def agrees(workload: str, difference: float) -> bool | None:
    # In bfloat16, rounding decides close choices of a word, and the replies then part ways.
    if workload in WRITING and PRECISION != "float32":
        return None
    return difference <= TOLERANCES.get(workload, TOLERANCE)


def describe(side: str, result: SideResult) -> dict[str, float]:
    return {
        f"{side}_min_s": min(result.seconds),
        f"{side}_max_s": max(result.seconds),
        f"{side}_peak_mb": result.peak_mb,
    }


def compare(workload: str, rows: int, ours: SideResult, peers: dict[str, SideResult]) -> dict[str, Any]:
    """Give the table's row: our times beside those of the fastest peer, and our answers against those of all."""
    fastest = min(peers, key=lambda name: median(peers[name].seconds))
    theirs = peers[fastest]
    our_seconds = median(ours.seconds)
    their_seconds = median(theirs.seconds)
    worst = max(disagreement(workload, np.array(ours.answers), np.array(peer.answers)) for peer in peers.values())

    share_of_limit = None
    gigaflops = None
    if ours.operations:
        rate = median(ours.rates)
        share_of_limit = ours.operations / rate / our_seconds
        gigaflops = rate / 1e9
    return {
        "workload": workload,
        "peer": fastest,
        "ours_s": our_seconds,
        "peer_s": their_seconds,
        "speedup": their_seconds / our_seconds,
        **describe("ours", ours),
        **describe("peer", theirs),
        "rows": rows,
        "peer_share_timed": theirs.share,
        "share_of_limit": share_of_limit,
        "gflops": gigaflops,
        "disagreement": worst,
        "agrees": agrees(workload, worst),
    }


def choose_peers(workload: str, peers: list[Peer], only: list[str] | None) -> list[Peer]:
    """Return the peers that `only` names, or else all of them if it names their workload or nothing."""
    if not only:
        return peers
    named = [peer for peer in peers if peer.name in only]
    if named or workload not in only:
        return named
    return peers


def main(
    only: Annotated[list[str] | None, typer.Argument(help="Workloads or peers. By default, all.")] = None,
    model: str = MODEL,
    scale: Annotated[float, typer.Option(help="Times the usual number of rows.")] = 1,
    runs: int = 3,
    output: Path = Path("results/bench.csv"),
) -> None:
    table: list[dict[str, Any]] = []
    ours: dict[str, SideResult] = {}  # by workload, which may have several rows
    with reported(), model_folder(model) as folder:
        inputs = Inputs(folder, scale)
        for workload, all_peers in COMPARISONS:
            peers = choose_peers(workload, all_peers, only)
            if not peers:
                continue
            if workload not in ours:
                ours[workload] = time_side("ours", workload, inputs, runs)
            theirs = {peer.name: time_side(peer.module, peer.function or workload, inputs, runs) for peer in peers}
            table.append(compare(workload, inputs.rows(workload), ours[workload], theirs))
            write_text(to_csv(pd.DataFrame(table), digits=4), output)
        if not only or {"study", "pyvene"} & set(only):
            rows, our_study, their_study = measure_study(model, inputs)
            table.append(compare("study", rows, our_study, {"pyvene": their_study}))
            write_text(to_csv(pd.DataFrame(table), digits=4), output)
    print(output.read_text(), end="")
    if any(row["agrees"] is False for row in table):
        sys.exit("The answers of a workload do not agree, so its times mean nothing.")


if __name__ == "__main__":
    typer.run(main)
