"""These rules judge the paper's claims about the mixture, as docs/claims.md states them.

They read the table `mixture_rivals` with one distractor. It has a fit for each set of `terms`: "GRS" is the whole
mixture, and "none" only the intercepts. A fit's `lead` is the whole mixture's held-out JSS less its own. Each claim
must hold both of the patched answers, as in the paper, and of the answers under no patch.
"""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from pronounlab.methods.recovery import HALF, NATS
from pronounlab.methods.verdicts import (
    NOT_SUPPORTED,
    Claim,
    Evidence,
    SampleSize,
    Test,
    above,
    decide,
    despite_doubts,
    given_premises,
    judge,
    outdated,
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
OTHER_PATCHES = "Try other `mixture.layers`, or the other `site`."


class Answers(NamedTuple):
    """These are the answers that the rivals were fitted to."""

    prefix: str  # of their columns
    wording: str


PATCHED = Answers("", "after the patches")
UNPATCHED = Answers("unpatched_", "with no patch")
#: This gives a claim's tests from the fits to one kind of answers.
Rule = Callable[[pd.DataFrame, Answers], list[Test]]


def mixture_explains(tables: Evidence) -> list[Test]:
    """Test that on held-out cells the mixture beats each single mechanism, and explains most of the answers."""
    return _with_and_without_patches(tables, _explains)


def g_adds_little(tables: Evidence) -> list[Test]:
    """Test that without G the mixture loses under a quarter of its gain over the intercepts."""
    return _with_and_without_patches(tables, _loses_little)


def _with_and_without_patches(tables: Evidence, rule: Rule) -> list[Test]:
    """Apply a rule to both kinds of answers, on the premise that G's patches move the answer by 0.1 nats.

    The patched answers alone refute nothing, since the patches may be at fault.
    """
    fits = tables["mixture_rivals"].query("distractors == 1").set_index("terms")
    if fits.empty:
        return NOT_FITTED
    if "beyond_copying" not in fits:
        return outdated("the mixture's patches")

    wording = "patching G's layer [moves|does not move] the answer towards the source's pronoun"
    patches_work = above(wording, read_estimate(fits.iloc[0], "effect_patch"), NATS, _sample_size(fits))

    unpatched_tests = rule(fits, UNPATCHED)
    patched_tests = rule(fits, PATCHED)
    if decide(unpatched_tests).verdict != NOT_SUPPORTED:
        patched_tests = [_blame_patches(test) for test in patched_tests]
    return given_premises([patches_work], [*patched_tests, *unpatched_tests], OTHER_PATCHES)


def _blame_patches(test: Test) -> Test:
    """Leave a failed test of the patched answers open."""
    if test.verdict != NOT_SUPPORTED:
        return test
    doubt = f"Only the patched answers fail, so the patches may do just part of their work. {OTHER_PATCHES}"
    (left_open,) = despite_doubts([doubt], [test])
    return left_open


def _explains(fits: pd.DataFrame, answers: Answers) -> list[Test]:
    """Test that the mixture's JSS passes each single mechanism's by 0.005, and passes 0.9.

    A constant answer often passes 0.9 too. So the mixture must also close over half of the gap between that and 1.

    With no patch there are fewer cells, and the intervals are wider. There these tests need only not fail, but the
    mixture must surely lead each mechanism, and the model must do more than copy.
    """
    mixture = fits.loc["GRS"]
    sample = _sample_size(fits)
    tests = [_mixture_beats(fits, answers, terms=name, rival=f"{name} alone") for name in MECHANISMS]

    wording = f"{answers.wording}, the mixture [matches|does not match] held-out cells with a JSS above {JSS_FLOOR}"
    tests.append(above(wording, read_estimate(mixture, f"{answers.prefix}jss_held_out"), JSS_FLOOR, sample))
    wording = f"{answers.wording}, the mixture explains [over|under] half of what a constant answer misses"
    tests.append(above(wording, read_estimate(mixture, f"{answers.prefix}explained"), HALF, sample))

    if answers == UNPATCHED:
        failed = [test for test in tests if test.verdict == NOT_SUPPORTED]
        leads_each = [_mixture_beats(fits, answers, name, f"{name} alone", margin=0) for name in MECHANISMS]
        wording = "the model does [more|no more] than copy any pronoun of the context"
        does_more = above(wording, read_estimate(mixture, "beyond_copying"), NATS, sample)
        tests = [*failed, *leads_each, does_more]
    return despite_doubts(_doubt_small_cells(fits), tests)


def _loses_little(fits: pd.DataFrame, answers: Answers) -> list[Test]:
    """Test that the fit without G keeps three quarters of the mixture's gain, on the premise that it has one."""
    premise = _mixture_beats(fits, answers, terms="none", rival="a constant answer")

    without_g = fits.loc["RS"]
    loss = without_g[f"{answers.prefix}lead"]
    slack = read_estimate(without_g, f"{answers.prefix}slack")  # a quarter of the gain, less the loss
    quarter_of_gain = loss + slack.value
    wording = f"{answers.wording}, the mixture loses [under|over] a quarter of what it explains without G"
    loses_little = judge(wording, loss, quarter_of_gain, slack, _sample_size(fits))

    doubts = _doubt_small_cells(fits)
    return given_premises(
        premises=despite_doubts(doubts, [premise]),
        tests=despite_doubts(doubts, [loses_little]),
        remedy="Try another prompt, or the other site.",
    )


def _mixture_beats(fits: pd.DataFrame, answers: Answers, terms: str, rival: str, margin: float = JSS_MARGIN) -> Test:
    """Test that the whole mixture leads the fit that has only `terms`, which the wording calls `rival`."""
    jss = fits[f"{answers.prefix}jss_held_out"]
    return judge(
        f"{answers.wording}, the mixture predicts held-out cells [better|no better] than {rival}",
        figure=jss["GRS"],
        control=jss[terms],
        difference=read_estimate(fits.loc[terms], f"{answers.prefix}lead"),
        sample=_sample_size(fits),
        margin=margin,
    )


def _doubt_small_cells(fits: pd.DataFrame) -> list[str]:
    """Return a doubt if the median cell has too few rows for a claim to be refuted."""
    rows_per_cell = fits.rows_per_cell.iloc[0]
    if rows_per_cell >= ROWS_PER_CELL:
        return []
    needed_rows = fits.n.iloc[0] * ROWS_PER_CELL / rows_per_cell
    return [f"The cells have too few rows for a fair fit: raise `mixture.rows` to {needed_rows:.0f} or more."]


def _sample_size(fits: pd.DataFrame) -> SampleSize:
    return SampleSize(fits.n.iloc[0], "rows", "`mixture.rows`, or if that is all, the number of occupations")


CLAIMS = {
    "mixture_explains": Claim(
        sentence="The mixture explains behaviour",
        rule=mixture_explains,
        needs=["mixture_rivals"],
        distractors=1,
    ),
    # Where G adds little, a distractor wins. So this claim cannot presume that the model resists one.
    "g_adds_little": Claim(
        sentence="Binding adds little to the mixture",
        rule=g_adds_little,
        needs=["mixture_rivals"],
    ),
}
