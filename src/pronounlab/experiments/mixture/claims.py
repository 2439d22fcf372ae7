"""The paper's claims about the mixture."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from pronounlab.methods.verdicts import (
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    despite,
    given,
    judge,
    read,
    untestable,
)
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

JSS_MARGIN = 0.005
JSS_FLOOR = 0.9
#: With fewer training rows in a cell, the noise that a larger model fits can outweigh what it explains.
ROWS_PER_CELL = 30


def explains(rows: pd.DataFrame, sample: SampleSize) -> list[Test]:
    wording = f"the mixture [matches|does not match] held-out cells with a JSS above {JSS_FLOOR}"
    close = above(wording, read(rows.loc["GRS"], "jss_held_out"), JSS_FLOOR, sample)
    return _doubted(rows, [*(_beats(rows, name, f"{name} alone", sample) for name in MECHANISMS), close])


def g_adds_little(rows: pd.DataFrame, sample: SampleSize) -> list[Test]:
    without, wording = rows.loc["RS"], "the mixture loses [under|over] a quarter of what it explains without G"
    test = judge(wording, without.lead, without.lead + without.slack, read(without, "slack"), sample)
    premise = _beats(rows, "none", "a constant answer", sample)
    return given(_doubted(rows, [premise]), _doubted(rows, [test]), "Try another prompt, or the other site.")


def _beats(rows: pd.DataFrame, terms: str, rival: str, sample: SampleSize) -> Test:
    wording, jss = f"the mixture predicts held-out cells [better|no better] than {rival}", rows.jss_held_out
    return judge(wording, jss["GRS"], jss[terms], read(rows.loc[terms], "lead"), sample, JSS_MARGIN)


def _doubted(rows: pd.DataFrame, tests: list[Test]) -> list[Test]:
    needed = rows.n.iloc[0] * ROWS_PER_CELL / rows.rows_per_cell.iloc[0]
    doubt = f"The cells have too few rows for a fair fit: raise `mixture.rows` to {needed:.0f} or more."
    return despite([doubt] * bool(needed > rows.n.iloc[0]), tests)


def _with_one_distractor(rule: Callable[[pd.DataFrame, SampleSize], list[Test]], tables: Evidence) -> list[Test]:
    rows = tables["mixture_rivals"].query("distractors == 1").set_index("terms")
    if rows.empty:
        return untestable("the mixture was not fitted with one distractor", "Add 1 to `mixture.distractors`.")
    return rule(
        rows, SampleSize(rows.n.iloc[0], "rows", "`mixture.rows`, or if that is all, the number of occupations")
    )


CLAIMS = {
    "mixture_explains": Claim(
        "The mixture explains behaviour", partial(_with_one_distractor, explains), ["mixture_rivals"]
    ),
    "g_adds_little": Claim(
        "Binding adds little to the mixture", partial(_with_one_distractor, g_adds_little), ["mixture_rivals"]
    ),
}
