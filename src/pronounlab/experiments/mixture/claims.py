"""These rules judge the paper's claims about the mixture, as docs/claims.md states them.

They read the table `mixture_rivals` with one distractor. It has a fit for each set of `terms`: "GRS" is the whole
mixture, and "none" only the intercepts. A fit's `lead` is the whole mixture's held-out JSS less its own.
"""

import pandas as pd

from pronounlab.methods.verdicts import (
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    despite_doubts,
    given_premises,
    judge,
    read_estimate,
    untestable,
)
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

#: The mixture beats a rival if its JSS is higher by this much.
JSS_MARGIN = 0.005
#: The mixture matches the model if its JSS is above this.
JSS_FLOOR = 0.9
#: With fewer training rows in a cell, the noise that a larger model fits can outweigh what it explains.
ROWS_PER_CELL = 30
NOT_FITTED = untestable(
    reason="the mixture was not fitted with one distractor",
    remedy="Add 1 to `mixture.distractors`.",
)


def mixture_explains(tables: Evidence) -> list[Test]:
    """Test that on held-out cells the mixture's JSS passes each single mechanism's by 0.005, and passes 0.9."""
    fits = _fits_with_one_distractor(tables)
    if fits.empty:
        return NOT_FITTED

    beats_each = [_mixture_beats(fits, terms=name, rival=f"{name} alone") for name in MECHANISMS]
    wording = f"the mixture [matches|does not match] held-out cells with a JSS above {JSS_FLOOR}"
    matches = above(wording, read_estimate(fits.loc["GRS"], "jss_held_out"), JSS_FLOOR, _sample_size(fits))
    return despite_doubts(_doubt_small_cells(fits), [*beats_each, matches])


def g_adds_little(tables: Evidence) -> list[Test]:
    """Test that without G the mixture loses under a quarter of its gain over the intercepts.

    The premise is that it has such a gain.
    """
    fits = _fits_with_one_distractor(tables)
    if fits.empty:
        return NOT_FITTED

    premise = _mixture_beats(fits, terms="none", rival="a constant answer")

    without_g = fits.loc["RS"]
    loss = without_g.lead
    slack = read_estimate(without_g, "slack")  # a quarter of the gain, less the loss
    quarter_of_gain = loss + slack.value
    wording = "the mixture loses [under|over] a quarter of what it explains without G"
    loses_little = judge(wording, loss, quarter_of_gain, slack, _sample_size(fits))

    doubts = _doubt_small_cells(fits)
    return given_premises(
        premises=despite_doubts(doubts, [premise]),
        tests=despite_doubts(doubts, [loses_little]),
        remedy="Try another prompt, or the other site.",
    )


def _fits_with_one_distractor(tables: Evidence) -> pd.DataFrame:
    return tables["mixture_rivals"].query("distractors == 1").set_index("terms")


def _mixture_beats(fits: pd.DataFrame, terms: str, rival: str) -> Test:
    """Test that the whole mixture leads the fit that has only `terms`, which the wording calls `rival`."""
    return judge(
        f"the mixture predicts held-out cells [better|no better] than {rival}",
        figure=fits.jss_held_out["GRS"],
        control=fits.jss_held_out[terms],
        difference=read_estimate(fits.loc[terms], "lead"),
        sample=_sample_size(fits),
        margin=JSS_MARGIN,
    )


def _doubt_small_cells(fits: pd.DataFrame) -> list[str]:
    """Return a doubt if the median cell has too few rows for a claim to be refuted."""
    rows = fits.n.iloc[0]
    needed_rows = rows * ROWS_PER_CELL / fits.rows_per_cell.iloc[0]
    if needed_rows > rows:
        return [f"The cells have too few rows for a fair fit: raise `mixture.rows` to {needed_rows:.0f} or more."]
    return []


def _sample_size(fits: pd.DataFrame) -> SampleSize:
    return SampleSize(fits.n.iloc[0], "rows", "`mixture.rows`, or if that is all, the number of occupations")


CLAIMS = {
    "mixture_explains": Claim(
        sentence="The mixture explains behaviour",
        rule=mixture_explains,
        needs=["mixture_rivals"],
    ),
    "g_adds_little": Claim(
        sentence="Binding adds little to the mixture",
        rule=g_adds_little,
        needs=["mixture_rivals"],
    ),
}
