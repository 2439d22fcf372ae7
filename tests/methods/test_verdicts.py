import numpy as np
import pytest

from pronounlab.methods.intervals import Estimate
from pronounlab.methods.verdicts import SampleSize, decide, despite_doubts, given_premises, judge, untestable

SAMPLE = SampleSize(50, "rows", "`rows`")


def found(value, low, high):
    return judge("it [helps|does not help]", 0, 0, Estimate(value, low, high), SAMPLE, 0.05)


YES, NO, OPEN = found(0.3, 0.06, 1), found(0, -1, 0.04), found(0.15, -0.05, 0.35)


def test_the_whole_interval_must_lie_on_one_side_of_the_margin():
    assert [(test.verdict, test.sentence) for test in (YES, NO, found(0.3, 0.05, 1))] == [
        ("supported", "It helps."),
        ("not supported", "It does not help."),
        ("inconclusive", "It is open whether it helps."),
    ]


@pytest.mark.parametrize(
    ("test", "remedy"),
    [
        (OPEN, "About 400 rows would decide it: raise `rows`."),  # twice 50 times (0.2 / 0.1) squared
        (found(0.05, 0, 0.1), "so near its margin"),
        (found(0.3, -np.inf, np.inf), "too few rows for an interval"),
    ],
)
def test_an_open_test_says_what_would_decide_it(test, remedy):
    assert remedy in test.remedy


def test_doubts_take_back_a_negative_and_never_a_positive():
    assert [test.verdict for test in despite_doubts(["Train longer."], [YES, NO])] == ["supported", "inconclusive"]
    assert despite_doubts(["Train longer."], [NO])[0].remedy == "Train longer."
    assert despite_doubts([], [NO])[0].verdict == "not supported"


def test_a_claim_waits_for_its_premises():
    verdicts = [given_premises([YES, premise], [NO])[0].verdict for premise in (YES, OPEN, NO)]
    assert verdicts == ["not supported", "inconclusive", "not testable"]


def test_the_worst_test_decides():
    tests = [YES, OPEN, *untestable("why", ""), NO]
    assert [decide(tests[:count]).verdict for count in (1, 2, 3, 4)] == [test.verdict for test in tests]
