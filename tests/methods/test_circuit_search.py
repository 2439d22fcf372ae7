"""The search for a circuit, on effects that are given by a formula."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pronounlab.methods.circuit_search import (
    Through,
    choose,
    curve_sizes,
    decide_outcome,
    default_circuit,
    draw_like,
    estimate_effect,
    estimate_share,
    list_heads,
    measure,
    read_through,
    tabulate_curve,
)
from pronounlab.methods.intervals import Bootstrap

HEADS = pd.DataFrame([(layer, head, "last") for layer in range(3) for head in range(8)])
HEADS.columns = ["layer", "head", "position"]
EVERY_HEAD = np.arange(len(HEADS))
SETTINGS = default_circuit(checked=None)


class Formula:
    """A patcher whose effect is a function of which heads have their reference values, times a scale for each row."""

    heads = HEADS
    groups = np.arange(12)

    def __init__(self, function, mean_scale=1.0):
        self.function = function
        self.scales = mean_scale + np.linspace(-0.3, 0.3, len(self.groups))
        self.effect = self.patched([EVERY_HEAD])[0]

    def patched(self, sets):
        return np.outer([self.function(np.isin(EVERY_HEAD, heads).astype(float)) for heads in sets], self.scales)

    def lost(self, sets):
        return self.effect - self.patched([np.setdiff1d(EVERY_HEAD, heads) for heads in sets])


def search(choosing, held_out=None, settings=SETTINGS):
    held_out = held_out or choosing
    choice = choose(choosing, EVERY_HEAD, settings)
    curve = tabulate_curve(measure(held_out, choice, settings, seed=0), held_out.groups, seed=0)
    figures = curve[curve.chosen].iloc[0]
    outcome = decide_outcome(choice, estimate_effect(held_out.effect, held_out.groups, 0), figures, settings.share)
    return outcome, set(choice.ranking.index[: choice.size]), figures


def test_heads_that_work_only_together_are_found_and_an_opposing_head_is_named():
    patcher = Formula(lambda on: 5 * on[3] * on[12] + 0.2 * on[0] + 0.2 * on[1] - on[20])
    outcome, members, figures = search(patcher)
    assert (outcome, members) == ("found", {3, 12})
    assert figures.sufficiency == pytest.approx(5 / 4.4)
    listed = list_heads(choose(patcher, EVERY_HEAD, SETTINGS))
    assert list(listed.index) == [3, 12, 20]
    assert listed.score[20] == pytest.approx(-1 / 4.4)


def test_of_two_heads_that_stand_in_for_each_other_one_is_enough_and_not_necessary():
    outcome, members, figures = search(Formula(lambda on: 2 * max(on[3], on[12]) + on[17]))
    assert outcome == "found"
    assert members in [{3, 17}, {12, 17}]
    assert figures.necessity == pytest.approx(1 / 3)


def test_what_is_no_circuit_does_not_pass():
    assert choose(Formula(lambda on: on[3], mean_scale=0), EVERY_HEAD, SETTINGS) is None
    assert choose(Formula(lambda on: -on[3]), EVERY_HEAD, SETTINGS) is None
    spread = Formula(sum)
    assert search(spread)[0] == "no better than random"
    assert search(spread, settings=default_circuit(checked=None, most=6))[0] == "not reached"
    chosen_on = Formula(lambda on: on[3])
    assert search(chosen_on, Formula(lambda on: on[3] + on[12]))[:2] == ("not confirmed", {3})
    assert search(chosen_on, Formula(lambda on: on[3], mean_scale=0.01))[0] == "not confirmed"


@given(st.lists(st.floats(-1, 3), min_size=len(HEADS), max_size=len(HEADS)))
def test_where_effects_add_up_the_circuit_is_the_smallest_set(weights):
    weights = np.array(weights)
    weights[0] += 30 - weights.sum()
    choice = choose(Formula(lambda on: weights @ on), EVERY_HEAD, SETTINGS)
    running_sums = np.sort(weights)[::-1].cumsum()
    assert 1 + (running_sums >= 24 - 1e-9).argmax() <= choice.size <= 1 + (running_sums >= 24 + 1e-9).argmax()
    assert weights[choice.ranking.index[: choice.size]].sum() == pytest.approx(30 * choice.sufficiency)


@given(st.permutations(list(EVERY_HEAD)), st.integers(1, 3))
def test_random_sets_have_the_layers_of_the_ranked_heads(order, size):
    ranked = np.array(order[:5])
    for drawn in draw_like(HEADS, ranked, ranked[:size], draws=3, seed=0):
        assert list(HEADS.layer[drawn]) == list(HEADS.layer[ranked])
        assert len(set(drawn) - set(ranked[:size])) == len(ranked)


def test_a_share_is_a_ratio_of_means_and_unbounded_if_its_whole_may_be_zero():
    bootstrap = Bootstrap(np.arange(4), seed=0)
    parts = np.array([[1.0, 1, 1, 5]])
    share = estimate_share(parts, np.array([1.0, 1, 4, 10]), bootstrap)
    assert share.low < share.value == 0.5 < share.high
    assert estimate_share(parts, np.array([-3.0, 1, -4, 10]), bootstrap).low == -np.inf


def test_sizes_and_references_as_text():
    assert list(curve_sizes(20, chosen=5)) == [1, 2, 3, 4, 5, 6, 8, 12, 16, 20]
    texts = ["6:noun", "noun", "6:4", "a:b"]
    assert list(map(read_through, texts)) == [Through(6, "noun"), (None, "noun"), (6, 4), (None, "a:b")]
