"""Each interval covers the truth about 95% of the time, with as few clusters as a study has."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, ttest_1samp

from pronounlab.experiments.rewriting.ratios import compare_ratios
from pronounlab.methods import intervals
from pronounlab.methods.intervals import Bootstrap, wilson
from pronounlab.tasks.gender.labels import GENDERS

CLUSTERS = np.repeat(np.arange(12), 20)


def coverage(estimates, truth):
    return np.mean([low <= truth <= high for _, low, high in estimates])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("a", "b"), [(3, 2), (18, 2), (600, 400)])
def test_a_share(rng, a, b):
    bootstrap = Bootstrap(CLUSTERS, 0)
    estimates = [bootstrap.share(rng.random(240) < rng.beta(a, b, 12)[CLUSTERS]) for _ in range(600)]
    assert 0.92 <= coverage(estimates, a / (a + b)) <= 0.985


def test_a_paired_difference(rng):
    bootstrap, estimates = Bootstrap(CLUSTERS, 0), []
    for _ in range(600):
        before = 5 * rng.normal(size=12)[CLUSTERS]
        after = before + rng.normal(0.5, 0.2, 12)[CLUSTERS] + rng.normal(size=240)
        estimates.append(bootstrap.estimate(bootstrap.mean(after) - bootstrap.mean(before)))
    assert 0.92 <= coverage(estimates, 0.5) <= 0.98
    assert np.mean([high - low for _, low, high in estimates]) < 0.5


def test_a_change_in_the_term_ratio(rng, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 400)
    groups, estimates = np.repeat(np.arange(16), 3), []
    for _ in range(300):
        words, rate = rng.integers(5, 20, 48), rng.beta(2, 18, 16)[groups]
        counts = {"words": words, "unmasked_words": words, "keep": "neutral", "target": "neutral", "group": groups}
        for gender in GENDERS:
            counts |= {gender: rng.binomial(words, 1.5 * rate), f"unmasked_{gender}": rng.binomial(words, rate)}
        estimates += compare_ratios(pd.DataFrame(counts), 0).filter(like="delta_ratio").to_numpy().tolist()
    assert 0.92 <= coverage(estimates, 5) <= 0.98


def test_a_perfect_score_and_a_single_cluster_leave_doubt():
    assert Bootstrap(CLUSTERS, 0).share(np.ones(240)) == pytest.approx((1, 0.98425, 1), abs=1e-4)
    assert Bootstrap(np.zeros(9), 0).share(np.arange(9) < 3) == pytest.approx((1 / 3, 0, 1))


def test_wilsons_interval_is_scipys():
    assert wilson(7 / 40, 40)[1:] == pytest.approx(tuple(binomtest(7, 40).proportion_ci(method="wilson")))


@pytest.mark.parametrize(
    ("cells", "low", "high"), [((36, 12, 2, 0), 0.0569, 0.3404), ((20, 12, 2, 16), 0.0562, 0.3292)]
)
def test_newcombes_own_examples(cells, low, high):
    hits, others = (np.repeat(values, cells) * 1.0 for values in ([1, 1, 0, 0], [1, 0, 1, 0]))
    assert intervals.newcombe(hits, others) == pytest.approx((0.2, low, high), abs=1e-4)


@pytest.mark.parametrize("right", [0, 12, 36])
def test_equal_hits_do_not_give_a_difference_no_width(right):
    hits = np.arange(36) < right
    _, low, high = Bootstrap(np.arange(36) % 12, 0).difference(hits, hits)
    assert low < -0.04 < 0.04 < high


def test_the_jackknife_of_a_mean_is_students_interval():
    x = np.random.default_rng(0).normal(size=5)
    _, low, high = intervals.jackknife(np.append(x.mean(), (x.sum() - x) / 4))
    assert (low, high) == pytest.approx(tuple(ttest_1samp(x, 0).confidence_interval()))
