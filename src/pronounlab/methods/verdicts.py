"""Tests, their verdicts in words, and how those combine."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Estimate

Evidence = Mapping[str, pd.DataFrame]
#: A claim gets the first of these that one of its tests has.
VERDICTS = NOT_SUPPORTED, NOT_TESTABLE, INCONCLUSIVE, SUPPORTED = (
    "not supported",
    "not testable",
    "inconclusive",
    "supported",
)
POWER = 2  # times the sample at which an interval would just clear its margin, which decides four runs in five
FEASIBLE = 100  # times the present sample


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
    sentence: str = ""  # what was found
    remedy: str = ""  # what would decide it


class SampleSize(NamedTuple):
    """What a test rests on, as in "About 600 test rows would decide it: raise `rows`"."""

    size: float
    unit: str
    source: str


class Claim(NamedTuple):
    sentence: str
    rule: Callable[[Any], list[Test]]
    needs: Sequence[str] = ()  # the tables of which it needs one
    reads: Sequence[str] = ()  # further ones
    protocol: str | None = None  # the only one under which it can be judged


def judge(
    wording: str, figure: float, control: float, difference: Estimate, sample: SampleSize, margin: float = 0
) -> Test:
    """`wording` says both outcomes, as in "the nouns [matter|do not matter]"."""
    test, denial = (re.sub(r"\[(.*?)\|(.*?)]", rf"\{side}", wording) for side in (1, 2))
    value, low, high = map(float, difference)
    found = Test(test, SUPPORTED, figure, control, value, low, high, margin, _as_sentence(test))
    if low > margin:
        return found
    if high < margin:
        return found._replace(verdict=NOT_SUPPORTED, sentence=_as_sentence(denial))
    return _left_open(found, _enlarge(sample, value - low if value > margin else high - value, abs(value - margin)))


def above(wording: str, figure: Estimate, control: float, sample: SampleSize) -> Test:
    return judge(wording, figure.value, control, Estimate(*(x - control for x in figure)), sample)


def below(wording: str, figure: Estimate, control: float, sample: SampleSize) -> Test:
    return judge(wording, figure.value, control, flip(Estimate(*(x - control for x in figure))), sample)


def flip(estimate: Estimate) -> Estimate:
    return Estimate(-estimate.value, -estimate.high, -estimate.low)


def read(row: pd.Series, name: str) -> Estimate:
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def untestable(reason: str, remedy: str) -> list[Test]:
    return [Test(reason, NOT_TESTABLE, sentence=_as_sentence(reason), remedy=remedy)]


def given(premises: Sequence[Test], tests: Sequence[Test], remedy: str = "") -> list[Test]:
    """Until its premises are shown, a claim's own tests count for nothing. `remedy` is for a premise that is false."""
    premise = min(premises, key=lambda test: VERDICTS.index(test.verdict))
    if premise.verdict == SUPPORTED:
        return list(tests)
    if premise.verdict == NOT_SUPPORTED:
        premise = premise._replace(verdict=NOT_TESTABLE, remedy=remedy)
    return [premise._replace(test=f"premise: {premise.test}", sentence=f"{premise.sentence} The claim rests on that.")]


def despite(doubts: Sequence[str], tests: Sequence[Test]) -> list[Test]:
    """A negative needs evidence. Each of the `doubts` says how the run was too weak for one, and what to raise."""
    open_to_doubt = (NOT_SUPPORTED, INCONCLUSIVE) if doubts else ()
    return [
        _left_open(test, " ".join([*doubts, test.remedy]).strip()) if test.verdict in open_to_doubt else test
        for test in tests
    ]


def decide(tests: Sequence[Test]) -> Test:
    return min(tests, key=lambda test: (VERDICTS.index(test.verdict), test.low - test.margin))


def tabulate(claims: Mapping[str, Sequence[Test]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each claim, with the test that decides it; and a row for each test."""
    columns = ["claim", *Test._fields]
    every = [(claim, *test) for claim, tests in claims.items() for test in tests]
    decided = [(claim, *decide(tests)) for claim, tests in claims.items()]
    return pd.DataFrame(decided, columns=columns), pd.DataFrame(every, columns=columns)


def _left_open(test: Test, remedy: str) -> Test:
    return test._replace(verdict=INCONCLUSIVE, sentence=f"It is open whether {test.test}.", remedy=remedy)


def _enlarge(sample: SampleSize, radius: float, distance: float) -> str:
    if not np.isfinite(radius):
        return f"There are too few {sample.unit} for an interval: raise {sample.source}."
    if POWER * radius**2 >= FEASIBLE * distance**2:
        return f"The figure lies so near its margin that even {FEASIBLE} times the {sample.unit} might not decide it."
    needed = float(f"{sample.size * POWER * (radius / distance) ** 2:.2g}")
    return f"About {needed:,.0f} {sample.unit} would decide it: raise {sample.source}."


def _as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
