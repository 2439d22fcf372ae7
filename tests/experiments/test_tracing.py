"""How a task's tokens are matched, and how a hypothesis's subspace is chosen and judged."""

import numpy as np
import pandas as pd

from pronounlab.experiments.tracing.claims import _variable_matters
from pronounlab.experiments.tracing.findings import describe_heads
from pronounlab.experiments.tracing.matching import count_back, match_tokens
from pronounlab.experiments.tracing.subspace import _select_layer
from pronounlab.methods.verdicts import NOT_SUPPORTED, SUPPORTED, SampleSize


def test_a_longer_word_is_matched_with_the_shorter_one_in_its_place():
    long = ("uses", "x", "e", "/", "x", "em", ".")
    short = ("uses", "he", "/", "him", ".")
    assert [short[index] for index in match_tokens(long, short)] == ["uses", "he", "he", "/", "him", "him", "."]
    assert [long[index] for index in match_tokens(short, long)] == ["uses", "e", "/", "em", "."]


def test_words_that_both_prompts_have_are_matched_with_themselves():
    rng = np.random.default_rng(0)
    for _ in range(200):
        # The shared tokens are below 100. Between each two runs of them, either prompt has a word of its own.
        shared = np.arange(30).reshape(3, 10)
        base, donor = (
            (*shared[0], *[first] * rng.integers(1, 4), *shared[1], *[first + 1] * rng.integers(1, 4), *shared[2])
            for first in (100, 200)
        )
        partners = match_tokens(base, donor)
        assert partners == sorted(partners)
        if len(base) != len(donor):
            assert all(donor[index] == token for token, index in zip(base, partners, strict=True) if token < 100)


def test_tokens_are_counted_back_from_the_next_named_position():
    expected = [("noun", 1), ("noun", 0), ("last", 2), ("last", 1), ("last", 0)]
    assert count_back({"last": 4, "noun": 1, "change": 1}) == expected


def test_a_patch_that_only_damages_the_base_supports_no_hypothesis():
    def verdicts(over_control):
        row = {"layer": 3, "hypothesis": "order", "effect_full": 2.0, "effect_full_over_control": over_control}
        row |= {
            "effect_full_over_control_low": over_control - 0.05,
            "effect_full_over_control_high": over_control + 0.05,
        }
        return [test.verdict for test in _variable_matters(pd.Series(row), SampleSize(100, "pairs", "their number"))]

    assert verdicts(0.0) == [NOT_SUPPORTED]
    assert verdicts(1.0) == [SUPPORTED]


def test_the_search_passes_over_layers_of_mere_damage_and_of_built_effects():
    # Layer 0 only damages the base. At layer 2, training has built what the whole vector does not do.
    curve = pd.DataFrame(
        {
            "layer": [0, 1, 2],
            "iia": [0.9, 0.5, 0.8],
            "iia_low": [0.85, 0.45, 0.75],
            "iia_none": 0.1,
            "effect_over_other_source": [0.0, 1.0, 3.0],
            "effect_over_other_source_low": [-0.1, 0.9, 2.9],
            "effect_full_over_control": [0.0, 1.2, 0.0],
        }
    )
    assert list(_select_layer(curve).selected) == [False, True, False]


def test_the_report_names_only_heads_whose_paths_are_clear():
    effects = pd.DataFrame({"layer": [9, 9, 10, 8, 7], "head": [9, 6, 7, 1, 2], "effect": [2, 0.5, -1, 0.05, 3]})
    radii = [0.1, 0.1, 0.1, 0.01, 4]
    paths = effects.assign(effect_low=effects.effect - radii, effect_high=effects.effect + radii)
    paths = paths.assign(task="names", position="last", to=["logits"] * 3 + ["9.9:query"] * 2)
    (text,) = describe_heads({"task_paths": paths}, "names", "answer")
    assert "come from 9.9 (+2.00) and 9.6 (+0.50). Against the effect: 10.7 (-1.00)." in text
    assert text.endswith("No head's path into 9.9:query at last clearly adds 0.1 nats.")
