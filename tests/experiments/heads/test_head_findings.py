"""The report names the routes' heads, and calls routes the same only if they are."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from pronounlab.experiments.heads.findings import list_findings
from pronounlab.experiments.heads.overlap import measure_overlap

RUN = {"model": "m", "condition": "main", "distractors": 1}


def test_chance_is_that_of_all_draws_from_the_same_layers():
    first = [(0, 0), (0, 1), (2, 3), (5, 0)]
    second = [(0, 1), (0, 2), (0, 3), (2, 3), (3, 0)]
    counts = [len({0, 1} & set(drawn)) + (head == 3) for drawn, head in product(combinations(range(4), 3), range(4))]
    overlap = measure_overlap(first, second, heads_per_layer=4)
    assert overlap.shared == [(0, 1), (2, 3)]
    assert (overlap.chance, overlap.p) == pytest.approx((np.mean(counts), np.mean(np.array(counts) >= 2)))


def describe(planted, signal=1.0, ablated=0.3, low=-0.1, high=0.5):
    """The findings on a model of 10 layers of 10 heads, whose routes have the planted heads amid noise."""
    rng = np.random.default_rng(0)
    layers, heads = np.divmod(np.arange(100), 10)
    scores = []
    for route, numbers in planted.items():
        effects = rng.normal(0, 0.001, 100)
        effects[numbers] += [0.4, 0.3, 0.2]
        scores.append(pd.DataFrame({**RUN, "route": route, "layer": layers, "head": heads, "delta_logp": effects}))
    routes = pd.DataFrame({**RUN, "route": list(planted), "signal": signal, "signal_null": 0.5})
    controls = routes.assign(ablation="zero", heads=5, n=24, base_accuracy=0.4, ablated_accuracy=ablated)
    controls = controls.assign(matched_accuracy=0.4, change_accuracy_low=low, change_accuracy_high=high)
    return " ".join(list_findings({"head_scores": pd.concat(scores), "head_routes": routes, "head_controls": controls}))


def test_routes_are_called_the_same_only_if_they_share_their_effect():
    same = describe({"concept": [81, 72, 95], "token": [72, 81, 95]})
    assert "concept route is led by 8.1, 7.2 and 9.5" in same
    assert "not separate" in same
    assert "same heads" not in describe({"concept": [81, 72, 95], "token": [82, 73, 95]})


def test_a_route_without_a_signal_has_no_heads_named():
    text = describe({"concept": [81, 72, 95], "token": [72, 81, 95]}, signal=0.2, ablated=0.7)
    assert "8.1" not in text and "same heads" not in text and "Zeroing" not in text


def test_a_rise_in_accuracy_is_told_with_its_doubt():
    binding = {"binding": [81, 72, 95]}
    assert "Zeroing" not in describe(binding)
    unsure = describe(binding, ablated=0.7)
    assert "may be chance" in unsure and "raises" not in unsure
    sure = describe(binding, ablated=0.7, low=0.1)
    assert "binding heads raises accuracy,** from 40% to 70%" in sure and "may be chance" not in sure


def test_a_sure_fall_in_accuracy_is_told():
    text = describe({"token": [81, 72, 95]}, ablated=0.2, low=-0.3, high=-0.1)
    assert "token heads lowers accuracy,** from 40% to 20% (-30 to -10 points)" in text
