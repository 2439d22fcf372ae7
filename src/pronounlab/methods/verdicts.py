"""Turn intervals into tests with a verdict in words, and combine a claim's tests into its verdict."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Estimate

#: The tables that claims are judged on, by name.
Evidence = Mapping[str, pd.DataFrame]

NOT_SUPPORTED = "not supported"
NOT_TESTABLE = "not testable"
INCONCLUSIVE = "inconclusive"
SUPPORTED = "supported"
#: A claim gets the first of these that one of its tests has.
VERDICTS = (NOT_SUPPORTED, NOT_TESTABLE, INCONCLUSIVE, SUPPORTED)

#: A remedy asks for this many times the sample at which an interval would just clear its margin.
#: That decides four runs in five.
POWER = 2
#: No remedy asks for this many times the present sample.
FEASIBLE = 100
#: A test's wording has both outcomes, as in "the nouns [matter|do not matter]".
OUTCOMES = re.compile(r"\[(?P<passed>.*?)\|(?P<failed>.*?)]")


class Test(NamedTuple):
    """One comparison of a figure with its control, as a table's row."""

    test: str  # what would be true if it were passed
    verdict: str
    figure: float = np.nan
    control: float = np.nan
    difference: float = np.nan  # how far the figure lies from its control, in the claim's favour
    low: float = np.nan  # the difference's interval
    high: float = np.nan
    margin: float = np.nan  # what that whole interval must pass
    sentence: str = ""  # what was found
    remedy: str = ""  # what would decide it


class SampleSize(NamedTuple):
    """What a test rests on, for a remedy such as: About 600 <unit> would decide it: raise <source>."""

    size: float
    unit: str
    source: str


class Claim(NamedTuple):
    """A statement about a model, with the rule that turns evidence into its tests."""

    sentence: str
    rule: Callable[[Any], list[Test]]
    needs: Sequence[str] = ()  # it can be judged if any one of these tables is there
    reads: Sequence[str] = ()  # further tables that its rule reads
    protocol: str | None = None  # the only one under which it can be judged
    distractors: int | None = None  # with so many the model must do the task; None is the fewest that were scored


def judge(
    wording: str, figure: float, control: float, difference: Estimate, sample: SampleSize, margin: float = 0
) -> Test:
    """Test whether `difference` passes `margin`. The `figure` and its `control` are only reported.

    The test is supported if the whole interval lies above the margin, not supported if it lies wholly below,
    and otherwise inconclusive. `wording` says both outcomes, as in "the nouns [matter|do not matter]".
    """
    statement = OUTCOMES.sub(r"\g<passed>", wording)
    denial = OUTCOMES.sub(r"\g<failed>", wording)
    value, low, high = map(float, difference)
    test = Test(
        test=statement,
        verdict=SUPPORTED,
        figure=figure,
        control=control,
        difference=value,
        low=low,
        high=high,
        margin=margin,
        sentence=_as_sentence(statement),
    )
    if low > margin:
        return test
    if high < margin:
        return test._replace(verdict=NOT_SUPPORTED, sentence=_as_sentence(denial))

    radius_towards_margin = value - low if value > margin else high - value
    remedy = _ask_for_more(sample, radius=radius_towards_margin, distance=abs(value - margin))
    return _leave_open(test, remedy)


def above(wording: str, figure: Estimate, control: float, sample: SampleSize) -> Test:
    """Test whether a figure lies above a fixed number."""
    return judge(wording, figure.value, control, _subtract(figure, control), sample)


def below(wording: str, figure: Estimate, control: float, sample: SampleSize) -> Test:
    """Test whether a figure lies below a fixed number."""
    return judge(wording, figure.value, control, flip(_subtract(figure, control)), sample)


def _subtract(estimate: Estimate, number: float) -> Estimate:
    return Estimate(estimate.value - number, estimate.low - number, estimate.high - number)


def flip(estimate: Estimate) -> Estimate:
    """Negate an estimate, which exchanges the ends of its interval."""
    return Estimate(-estimate.value, low=-estimate.high, high=-estimate.low)


def read_estimate(row: pd.Series | pd.DataFrame | Mapping[str, Any], name: str) -> Estimate:
    """Read the columns that `Estimate.named` wrote, from one row or from a whole table."""
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def untestable(reason: str, remedy: str) -> list[Test]:
    """Give the tests of a claim that cannot be judged: a single one, which says why."""
    return [Test(reason, NOT_TESTABLE, sentence=_as_sentence(reason), remedy=remedy)]


def undecided(statement: str, remedy: str) -> Test:
    """Give a test that has no figure, and that leaves its `statement` open."""
    return _leave_open(Test(statement, INCONCLUSIVE), remedy)


def outdated(table: str) -> list[Test]:
    """Give the tests of a claim whose table was kept from an earlier release, and lacks a control."""
    return untestable(
        reason=f"an earlier release computed {table} without a control that the claim needs",
        remedy="Compute it again, under another name in `study`.",
    )


def given_premises(premises: Sequence[Test], tests: Sequence[Test], remedy: str = "") -> list[Test]:
    """Return a claim's tests if all its premises are supported, and otherwise only the weakest premise.

    A false premise does not refute the claim. It makes it not testable, and `remedy` says what to do then.
    """
    weakest = min(premises, key=lambda premise: VERDICTS.index(premise.verdict))
    if weakest.verdict == SUPPORTED:
        return list(tests)
    if weakest.verdict == NOT_SUPPORTED:
        weakest = weakest._replace(verdict=NOT_TESTABLE, remedy=remedy)
    sentence = f"{weakest.sentence} The claim rests on that."
    return [weakest._replace(test=f"premise: {weakest.test}", sentence=sentence)]


def despite_doubts(doubts: Sequence[str], tests: Sequence[Test]) -> list[Test]:
    """Make every failed test inconclusive if there are `doubts`, since a negative needs evidence too.

    Each doubt says how the run was too weak for a negative, and what to raise. They go before the remedy of
    every inconclusive test. A supported test stays supported.
    """
    weighed = []
    for test in tests:
        if doubts and test.verdict in (NOT_SUPPORTED, INCONCLUSIVE):
            remedy = " ".join([*doubts, test.remedy]).strip()
            weighed.append(_leave_open(test, remedy))
        else:
            weighed.append(test)
    return weighed


def decide(tests: Sequence[Test]) -> Test:
    """Return the test that decides a claim: of those with the worst verdict, the lowest against its margin."""
    return min(tests, key=lambda test: (VERDICTS.index(test.verdict), test.low - test.margin))


def tabulate(claims: Mapping[str, Sequence[Test]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two tables: a row for each claim, with the test that decides it, and a row for each test."""
    claim_rows = []
    test_rows = []
    for claim, tests in claims.items():
        claim_rows.append((claim, *decide(tests)))
        test_rows += [(claim, *test) for test in tests]
    columns = ["claim", *Test._fields]
    return pd.DataFrame(claim_rows, columns=columns), pd.DataFrame(test_rows, columns=columns)


def _leave_open(test: Test, remedy: str) -> Test:
    return test._replace(verdict=INCONCLUSIVE, sentence=f"It is open whether {test.test}.", remedy=remedy)


def _ask_for_more(sample: SampleSize, radius: float, distance: float) -> str:
    """Say what sample would decide a test whose value lies `distance` from its margin.

    An interval's radius shrinks with the root of the sample, so it takes size * POWER * (radius / distance)^2.
    """
    if not np.isfinite(radius):
        return f"There are too few {sample.unit} for an interval: raise {sample.source}."
    if POWER * radius**2 >= FEASIBLE * distance**2:
        return f"The figure lies so near its margin that even {FEASIBLE} times the {sample.unit} might not decide it."
    needed = sample.size * POWER * (radius / distance) ** 2
    to_two_digits = float(f"{needed:.2g}")
    return f"About {to_two_digits:,.0f} {sample.unit} would decide it: raise {sample.source}."


def _as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
