import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.experiments.neurons.counts import count_by_gender, count_by_group, count_by_layer, list_neurons
from pronounlab.experiments.neurons.selection import SelectedNeurons, contrasts, select
from pronounlab.experiments.neurons.settings import Lape, Sneuron


def statistics(*labels):
    """Each argument is one label's activations, [tokens, layers, neurons]."""
    sums = {"sum": lambda x: x, "squares": np.square, "positive": lambda x: x > 0, "gate_positive": lambda x: x > 0}
    totals = {name: np.array([f(x).sum(0) for x in labels], float) for name, f in sums.items()}
    return {"count": np.array([len(x) for x in labels], float), **totals}


def noise(seed=0, shape=(3, 400, 4, 100)):
    return np.random.default_rng(seed).normal(size=shape)


def test_equations_1_to_3_by_hand():
    tokens = [[3.0, 1, 2, -2], [-1.0, 1], [-1.0, -1, -1, -1]]
    d, log_odds, relative = (x[0].item() for x in contrasts(statistics(*(np.array(t)[:, None, None] for t in tokens))))
    # The label has mean 1, variance 3.5 and rate 3/4. The six other tokens have -2/3, 5/9 and 1/6.
    assert d == pytest.approx((1 + 2 / 3) / math.sqrt((3.5 + 5 / 9) / 2 + 1e-4))
    assert log_odds == pytest.approx(math.log(3) - math.log(1 / 5))
    assert relative == pytest.approx((1 + 2 / 3) / (2 / 3 + 0.01))


def test_a_lone_exclusive_neuron_scores_its_z_score(defaults):
    x = np.zeros((3, 10, 2, 5))
    x[1, :, 1, 3] = 1
    # One value among nine zeros has the z-score 3, on each measure, and the weights add up to 1.
    (row,) = list_neurons(select(statistics(*x), "exclusivity", defaults.neurons.exclusivity, 0)).to_numpy().tolist()
    assert row == ["feminine", 1, 3, pytest.approx(3)]


def test_planted_neurons_are_found_and_shared_or_rare_ones_are_not(defaults):
    x = np.tile(noise()[0], (3, 1, 1, 1))
    x[0, :, 0, 7] += 2
    x[1, :, 3, 9] += 2
    x[2, :, 1, 0] += 2
    x[:2, :, 2, 5] += 2  # shared by two labels
    x[:, :, 2, 6] = -1
    x[0, :20, 2, 6] = 90  # positive on 5% of the tokens
    chosen = list_neurons(
        select(statistics(*x), "exclusivity", defaults.neurons.exclusivity.model_copy(update={"min_margin": 2}), 0)
    )
    assert chosen.iloc[:, :3].to_numpy().tolist() == [["masculine", 0, 7], ["feminine", 3, 9], ["neutral", 1, 0]]


def test_the_caps_keep_the_best_and_are_reported(defaults):
    x = np.tile(noise()[0], (3, 1, 1, 1))
    x[0, :, :, :3] += np.linspace(1, 2, 12).reshape(4, 3) * 2
    selection = select(statistics(*x), "exclusivity", defaults.neurons.exclusivity, 0)
    # At most 2 of a layer's 100, and 4 of all 400.
    assert selection.within_layer_cap[0].sum(axis=1).tolist() == [2, 2, 2, 2]
    assert (
        selection.scores[selection.chosen].min()
        > selection.scores[selection.within_layer_cap & ~selection.chosen].max()
    )
    counts = count_by_gender(selection).set_index("gender")
    assert counts.loc["masculine"].tolist() == [4, 12, 0.01, 0.03, True, True]
    assert counts.loc["neutral"].tolist() == [0, 0, 0, 0, False, False]


@given(st.integers(0, 1000))
def test_random_neurons_match_the_counts_and_belong_to_one_label(defaults, seed):
    sums = statistics(*noise(seed, (3, 30, 4, 200)))
    ours, random = (select(sums, method, defaults.neurons.exclusivity, seed) for method in ("exclusivity", "random"))
    assert count_by_layer(ours).selected.tolist() == count_by_layer(random).selected.tolist()
    assert ours.chosen.sum(axis=0).max() == random.chosen.sum(axis=0).max() == 1
    assert (ours.chosen != random.chosen).any()


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("method", ["exclusivity", "lape", "sneuron", "random"])
def test_identical_labels_select_nothing_and_give_rows_of_zeros(defaults, method, value):
    settings = getattr(defaults.neurons, method, defaults.neurons.exclusivity)
    selection = select(statistics(*np.full((3, 5, 2, 4), value)), method, settings, 0)
    assert list_neurons(selection).empty
    assert np.isfinite(selection.scores).all()
    assert count_by_group(selection)[["selected", "share"]].to_numpy().tolist() == [[0, 0]] * 4


def test_lape_by_hand():
    # Per neuron, the positive gates in ten tokens of each label. The 75th percentile of these rates is 0.6.
    gates = np.array([[8, 0, 0], [7, 7, 0], [0, 0, 2], [9, 5, 5], [1, 1, 1]]).T[:, None]
    sums = {"count": np.full(3, 10), "gate_positive": gates}
    chosen = list_neurons(select(sums, "lape", Lape(percentile=75, share=0.4), 0))
    # Neuron 2 has no entropy but is too rare; neuron 3 is frequent, and only third by entropy.
    assert chosen.to_numpy().tolist() == [
        ["masculine", 0, 0, 0],
        ["masculine", 0, 1, pytest.approx(math.log(2))],
        ["feminine", 0, 1, pytest.approx(math.log(2))],
    ]


def test_sneuron_by_hand():
    means = np.array([[[9, 5, 1, 0], [1, 2, 3, 4]], [[9, 1, 4, 0], [1, 2, 3, 4]], [[0, 1, 2, 3], [4, 3, 2, 1]]])
    chosen = list_neurons(select(statistics(*means[:, None]), "sneuron", Sneuron(layer_share=0.5), 0))
    # The top two of layer 0 are {0, 1}, {0, 2} and {2, 3}; those of layer 1 are {2, 3}, {2, 3} and {0, 1}.
    assert chosen.to_numpy().tolist() == [
        ["masculine", 0, 1, 5],
        ["neutral", 0, 3, 3],
        ["neutral", 1, 0, 4],
        ["neutral", 1, 1, 3],
    ]


def test_layer_groups_count_a_shared_neuron_once():
    chosen = np.zeros((3, 28, 2), bool)
    chosen[0, [0, 5, 6, 26], 0] = chosen[1, 5, 0] = True
    table = count_by_group(SelectedNeurons(chosen, np.ones_like(chosen), chosen, chosen)).set_index("gender")
    assert table.loc["any", ["first_layer", "last_layer", "share", "before_caps"]].to_numpy().tolist() == [
        [0, 5, 0.5, 12],
        [6, 15, 0.25, 20],
        [16, 25, 0, 20],
        [26, 27, 0.25, 4],
    ]
    assert table.loc["feminine"].share.tolist() == [1, 0, 0, 0]
