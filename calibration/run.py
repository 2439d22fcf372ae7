"""`make calibrate`: judge every case many times, and fail if a claim is too often wrong or too seldom right."""

import sys
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from calibration import heads, mixture, neurons, subspaces
from calibration.case import Case
from pronounlab.cli.shared import print_rows
from pronounlab.files.artifacts import write_text
from pronounlab.files.tables import to_csv
from pronounlab.methods.verdicts import NOT_SUPPORTED, SUPPORTED, decide
from pronounlab.progress import track

CASES = [*subspaces.CASES, *mixture.CASES, *heads.CASES, *neurons.CASES]
MOST_WRONG, LEAST_RIGHT = 0.05, 0.8


def calibrate(case: Case, runs: int) -> dict[str, object]:
    seed = zlib.crc32(f"{case.claim} {case.case}".encode())
    verdicts = Counter(
        decide(case.simulate(case.claim, np.random.default_rng([seed, run]))).verdict for run in range(runs)
    )
    right, wrong = verdicts[SUPPORTED], verdicts[NOT_SUPPORTED]
    if case.truth == "false":
        right, wrong = wrong, right
    shares = {"right": right / runs, "wrong": wrong / runs, "undecided": (runs - right - wrong) / runs}
    return {"claim": case.claim, "case": case.case, "truth": case.truth} | shares


def main(
    runs: Annotated[int, typer.Option(min=1, help="Of each case.")] = 200,
    claim: Annotated[str, typer.Option(help="Only the claims whose names have this in them.")] = "",
    output: Path = Path("results/calibration.csv"),
) -> None:
    with ProcessPoolExecutor() as pool:
        pending = [pool.submit(partial(calibrate, case, runs)) for case in CASES if claim in case.claim]
        table = pd.DataFrame([future.result() for future in track(pending, "cases")])
    write_text(to_csv(table), output)
    print_rows(list(table), table.to_numpy().tolist())
    missed = table[(table.wrong > MOST_WRONG) | ((table.truth == "true") & (table.right < LEAST_RIGHT))]
    if len(missed):
        sys.exit(f"Too often wrong, or too seldom right: {'; '.join(missed.claim + ', ' + missed.case)}.")


if __name__ == "__main__":
    typer.run(main)
