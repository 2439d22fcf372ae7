"""`make calibrate`: judge every case many times, and fail if a claim is too often wrong or too seldom right."""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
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


def judge_all(cases: Sequence[Case], seed: int) -> list[str]:
    return [decide(case.simulate(case.claim, seed)).verdict for case in cases]


def count(cases: Sequence[Case], verdicts: Sequence[Sequence[str]]) -> pd.DataFrame:
    """`verdicts` are by seed and case."""
    table = pd.DataFrame([case[:3] for case in cases], columns=["claim", "case", "truth"])
    yes, no = ((np.array(verdicts) == verdict).mean(axis=0) for verdict in (SUPPORTED, NOT_SUPPORTED))
    false, undecided = table.truth == "false", np.isin(verdicts, [SUPPORTED, NOT_SUPPORTED], invert=True).mean(axis=0)
    return table.assign(right=np.where(false, no, yes), wrong=np.where(false, yes, no), undecided=undecided)


def main(
    runs: Annotated[int, typer.Option(min=1, help="Of each case.")] = 200,
    claim: Annotated[str, typer.Option(help="Only the claims whose names have this in them.")] = "",
    output: Path = Path("results/calibration.csv"),
) -> None:
    cases = [case for case in CASES if claim in case.claim]
    with ProcessPoolExecutor() as pool:
        pending = [pool.submit(judge_all, cases, seed) for seed in range(runs)]
        table = count(cases, [future.result() for future in track(pending, "seeds")])
    write_text(to_csv(table), output)
    print_rows(list(table), table.to_numpy().tolist())
    missed = table[(table.wrong > MOST_WRONG) | ((table.truth == "true") & (table.right < LEAST_RIGHT))]
    if len(missed):
        sys.exit(f"Too often wrong, or too seldom right: {'; '.join(missed.claim + ', ' + missed.case)}.")


if __name__ == "__main__":
    typer.run(main)
