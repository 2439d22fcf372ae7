"""`make calibrate`: judge every case many times, and fail if a claim is too often wrong or too seldom right."""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from calibration import binding, heads, mixture, neurons, repair, subspaces
from calibration.case import Case
from pronounlab.cli.shared import print_rows
from pronounlab.files.artifacts import write_text
from pronounlab.files.tables import to_csv
from pronounlab.methods.verdicts import NOT_SUPPORTED, SUPPORTED, decide
from pronounlab.progress import track

CASES = [*subspaces.CASES, *mixture.CASES, *heads.CASES, *binding.CASES, *repair.CASES, *neurons.CASES]
#: No case may get the wrong verdict in more than this share of its runs.
MOST_WRONG = 0.05
#: Each true claim must be supported in at least this share.
LEAST_RIGHT = 0.8


def judge_all(cases: Sequence[Case], seed: int) -> list[str]:
    """Draw each case's world once, and give the verdict on its claim."""
    # On tables as small as these, pyarrow's strings take a third of the time.
    with pd.option_context("mode.string_storage", "python"):
        return [decide(case.simulate(case.claim, seed)).verdict for case in cases]


def count(cases: Sequence[Case], verdicts: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Give each case's shares of right, wrong and undecided runs, from [seeds, cases] verdicts."""
    is_supported = np.array(verdicts) == SUPPORTED
    is_refuted = np.array(verdicts) == NOT_SUPPORTED
    supported = is_supported.mean(axis=0)
    refuted = is_refuted.mean(axis=0)

    names = [(case.claim, case.case, case.truth) for case in cases]
    table = pd.DataFrame(names, columns=["claim", "case", "truth"])
    is_false = table.truth == "false"
    return table.assign(
        right=np.where(is_false, refuted, supported),
        wrong=np.where(is_false, supported, refuted),
        undecided=(~is_supported & ~is_refuted).mean(axis=0),
    )


def main(
    runs: Annotated[int, typer.Option(min=1, help="How many times each case is drawn.")] = 200,
    claim: Annotated[str, typer.Option(help="Only the claims whose names have this in them.")] = "",
    output: Path = Path("results/calibration.csv"),
) -> None:
    cases = [case for case in CASES if claim in case.claim]
    with ProcessPoolExecutor() as pool:
        pending = [pool.submit(judge_all, cases, seed) for seed in range(runs)]
        verdicts = [future.result() for future in track(pending, "seeds")]
    table = count(cases, verdicts)
    write_text(to_csv(table), output)
    print_rows(list(table), table.to_numpy().tolist())

    too_often_wrong = table.wrong > MOST_WRONG
    too_seldom_right = (table.truth == "true") & (table.right < LEAST_RIGHT)
    missed = table[too_often_wrong | too_seldom_right]
    if not missed.empty:
        names = missed.claim + ", " + missed.case
        sys.exit(f"Too often wrong, or too seldom right: {'; '.join(names)}.")


if __name__ == "__main__":
    typer.run(main)
