"""Tests, and how their verdicts combine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Estimate

Tables = Mapping[str, pd.DataFrame]

#: A claim gets the first of these that one of its tests has.
VERDICTS = NOT_SUPPORTED, NOT_TESTABLE, INCONCLUSIVE, SUPPORTED = (
    "not supported",
    "not testable",
    "inconclusive",
    "supported",
)


class Test(NamedTuple):
    """`difference` is how far the figure lies from its control, in the claim's favour. It must pass `margin`."""

    test: str
    verdict: str
    figure: float = np.nan
    control: float = np.nan
    difference: float = np.nan
    low: float = np.nan
    high: float = np.nan
    margin: float = np.nan


class Claim(NamedTuple):
    sentence: str
    rule: Callable[[Any], list[Test]]
    needs: Sequence[str] = ()  # the tables of which it needs one
    reads: Sequence[str] = ()  # further ones


def judge(test: str, figure: float, control: float, difference: Estimate, margin: float = 0) -> Test:
    verdict = SUPPORTED if difference.low > margin else NOT_SUPPORTED if difference.high < margin else INCONCLUSIVE
    return Test(
        test, verdict, figure, control, float(difference.value), float(difference.low), float(difference.high), margin
    )


def above(test: str, figure: Estimate, control: float) -> Test:
    return judge(test, figure.value, control, Estimate(*(x - control for x in figure)))


def below(test: str, figure: Estimate, control: float) -> Test:
    return judge(test, figure.value, control, flip(Estimate(*(x - control for x in figure))))


def flip(estimate: Estimate) -> Estimate:
    return Estimate(-estimate.value, -estimate.high, -estimate.low)


def read(row: pd.Series, name: str) -> Estimate:
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def untestable(reason: str) -> list[Test]:
    return [Test(reason, NOT_TESTABLE)]


def given(premises: Sequence[Test], tests: Sequence[Test]) -> list[Test]:
    """A claim whose premise is not shown is not testable, whatever its own tests would say."""
    for premise in premises:
        if premise.verdict != SUPPORTED:
            reason = premise.test if premise.verdict == NOT_TESTABLE else f"premise not shown: {premise.test}"
            return [premise._replace(test=reason, verdict=NOT_TESTABLE)]
    return list(tests)


def tabulate(claims: Mapping[str, Sequence[Test]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each claim, with the test that decides it; and a row for each test."""
    columns = ["claim", *Test._fields]
    deciding = {
        claim: min(tests, key=lambda test: (VERDICTS.index(test.verdict), test.low - test.margin))
        for claim, tests in claims.items()
    }
    every = [(claim, *test) for claim, tests in claims.items() for test in tests]
    decided = [(claim, *test) for claim, test in deciding.items()]
    return pd.DataFrame(decided, columns=columns), pd.DataFrame(every, columns=columns)
