import numpy as np
import pytest
from scipy import stats

from pronounlab.methods.contrasts import BLOCKS, find_neurons

GROUPS = 80


def summed(means, paired):
    """From [groups, labels, layers, neurons]."""
    contrasts = means - (means.sum(axis=1, keepdims=True) - means) / 2
    sums = {"sentence_count": np.full((3, BLOCKS), GROUPS // BLOCKS)}
    sums["contrast_count"] = sums["sentence_count"] * paired
    for kind, x in {"sentence": means, "contrast": contrasts}.items():
        for name, terms in {"sum": x, "squares": x**2}.items():
            sums[f"{kind}_{name}"] = terms.reshape(-1, BLOCKS, *x.shape[1:]).sum(axis=0).swapaxes(0, 1)
    return sums


@pytest.fixture
def means():
    rng = np.random.default_rng(0)
    drawn = rng.normal(size=(GROUPS, 1, 2, 300)) + 0.3 * rng.normal(size=(GROUPS, 3, 2, 300))
    drawn[:, 1, 0, :100] += np.linspace(0, 1.5, 100)
    return drawn


def test_the_significant_neurons_are_scipys(means):
    others = (means.sum(axis=1, keepdims=True) - means) / 2
    p = stats.ttest_rel(means, others, alternative="greater").pvalue
    found = find_neurons(summed(means, paired=True))
    np.testing.assert_array_equal(found["significant"].ravel(), stats.false_discovery_control(p.ravel()) <= 0.05)
    size = (means - others).mean(axis=0) / np.sqrt(means.var(axis=0, ddof=1).mean(axis=0))
    np.testing.assert_array_equal(found["large"], found["significant"] & (size >= 0.8))
    assert found["large_counts"][0, 1].tolist() == [found["large"].sum(), 0]
    assert found["halves"][1, 0] > 0.8 * found["halves"][1, 1] > 60


def test_without_pairs_only_the_larger_effects_are_found(means):
    paired, unpaired = (find_neurons(summed(means, own))["significant"] for own in (True, False))
    assert 50 < unpaired.sum() < paired.sum() - 10
    assert unpaired[1, 0, :100].sum() == unpaired.sum()


@pytest.mark.parametrize("paired", [True, False])
def test_noise_and_dead_neurons_give_none(paired):
    means = np.random.default_rng(0).normal(size=(GROUPS, 3, 2, 300)) * (np.arange(300) > 9)
    assert not find_neurons(summed(means, paired))["significant"].any()
