"""The binding experiment's tables, verdict and findings, on answers whose causes were planted."""

import numpy as np
import pandas as pd
import pytest
from oracles import PRONOUNS

from calibration.binding import PEAK_LAYER, Model, draw_answers, simulate_binding
from pronounlab.experiments.binding.claims import judge_order
from pronounlab.experiments.binding.effects import at_chosen_sites
from pronounlab.experiments.binding.fallback import tabulate_fallback
from pronounlab.experiments.binding.findings import list_findings
from pronounlab.experiments.binding.tables import (
    tabulate_controls,
    tabulate_curves,
    tabulate_errors,
    tabulate_pointer,
    tabulate_strength,
)
from pronounlab.methods.answers import with_scores
from pronounlab.methods.verdicts import INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTABLE, SUPPORTED, decide
from pronounlab.tasks.pronouns.binding import design


def marks(pronouns):
    return (np.asarray(pronouns)[:, None] == np.array(PRONOUNS)).astype(float)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Model(mention=2), {"noun": 0, "order": 2, "answer": 0}),
        (Model(noun=2, damage=3), {"noun": 2, "order": 0, "answer": 0}),
        (Model(answer=2), {"noun": 0, "order": 0, "answer": 4}),
        (Model(latest=2), {"noun": 0, "order": 0, "answer": 2}),
    ],
)
def test_each_curve_shows_only_what_it_names(model, expected):
    patched, _ = draw_answers(model, 240, np.random.default_rng(0))
    curves = tabulate_curves(patched[patched.layer == PEAK_LAYER], seed=0).set_index(["position", "hypothesis"])
    assert curves.effect["noun"].to_dict() == pytest.approx(expected, abs=0.3)
    assert curves.effect["last"].abs().max() < 0.15


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        (Model(mention=1), SUPPORTED),
        (Model(noun=2, answer=4, noise=0.1), NOT_SUPPORTED),
        (Model(mention=1, binds=-1), NOT_TESTABLE),
    ],
)
def test_only_a_model_that_binds_by_the_mention_is_supported(model, verdict):
    assert decide(simulate_binding(model, "binding_by_pointer", seed=0)).verdict == verdict


@pytest.mark.parametrize(
    ("run", "verdict", "remedy"),
    [
        ({}, NOT_SUPPORTED, ""),
        ({"patched_layers": 4, "every": 1}, NOT_SUPPORTED, ""),
        ({"ceiling": 0.4}, INCONCLUSIVE, "raise `binding.rows`"),
        ({"patched_layers": 5, "every": 6}, INCONCLUSIVE, "lower `binding.every`"),
    ],
)
def test_a_quiet_site_refutes_the_claim_only_in_a_run_that_could_have_found_a_pointer(run, verdict, remedy):
    quiet = {"n": 24, "effect_best": 0, "effect_best_low": -0.01, "effect_best_high": 0.01}
    test = judge_order(pd.Series(quiet | {"ceiling": 0.05, "patched_layers": 16, "every": 2} | run))
    assert test.verdict == verdict
    assert remedy in test.remedy


def test_a_model_with_all_but_a_pointer_is_not_supported():
    tests = simulate_binding(Model(noun=2, answer=4, latest=1, damage=2), "binding_by_pointer", seed=0)
    assert "which mention" in decide(tests).test
    assert decide(tests).verdict != SUPPORTED


def test_a_row_is_judged_at_the_layer_that_the_other_half_prefers():
    effects = pd.DataFrame([(row, row // 2, layer) for row in range(4) for layer in (0, 1)])
    effects.columns = ["row", "half", "layer"]
    effects = effects.assign(position="noun", effect=np.where(effects.half == effects.layer, 5.0, 0.0))
    kept = at_chosen_sites(effects)
    assert kept.layer.tolist() == [1, 1, 0, 0]
    assert kept.effect.tolist() == [0, 0, 0, 0]


def planted_edits(rows, stereotypes):
    """A model that binds by 3 nats but for its first six rows, and without its pointer follows three other cues."""
    own = marks(rows.p)
    other = marks(rows.q)
    intact = 3 * np.where((rows.row < 6).to_numpy()[:, None], other, own)
    fallback = 1.5 * marks(rows.latest) + 0.5 * marks(rows.occupation.map(stereotypes)) + np.array([0.4, -0.2, -0.2])
    scores = {("none", "none"): intact}
    for direction, reading in {"pointer": 2, "random": 0, "answer": 0.5}.items():
        scores[direction, "order_source"] = intact + (1 + reading) * other
        scores[direction, "control_source"] = intact + other
        scores[direction, "pushed"] = intact + 2 * reading * other
        scores[direction, "midpoint"] = fallback if direction == "pointer" else intact
    levels = np.arange(len(rows))[:, None]
    return pd.concat(
        with_scores(rows.assign(direction=direction, edit=edit), logits - levels, PRONOUNS)
        for (direction, edit), logits in scores.items()
    )


def stereotype_table(stereotypes):
    return pd.DataFrame({"occupation": list(stereotypes), "pronoun": list(stereotypes.values())})


@pytest.mark.parametrize("people", [2, 3])
def test_the_fallback_has_the_planted_weights(templates, people):
    stereotypes = {occupation: PRONOUNS[number % 2] for number, occupation in enumerate(templates.occupations)}
    edited = planted_edits(design(templates, people, 72, seed=0), stereotypes)
    midpoint = tabulate_fallback(edited, stereotype_table(stereotypes), seed=0).set_index(["pointer", "cue"])
    midpoint = midpoint.loc["midpoint"]
    expected = {"own": 0, "latest": 1.5, "stereotype": 0.5, "always he": 0.4, "always she": -0.2, "always they": -0.2}
    expected["mentioned"] = 0 if people == 2 else np.nan
    assert midpoint.weight.to_dict() == pytest.approx(expected, abs=1e-9, nan_ok=True)
    assert midpoint.share[["own", "latest"]].tolist() == pytest.approx([1 / people, 1])
    assert midpoint.chance[["own", "mentioned"]].tolist() == pytest.approx([1 / 3, people / 3])


def test_a_constant_stereotype_is_reported_as_a_constant(templates):
    stereotypes = dict.fromkeys(templates.occupations, "he")
    edited = planted_edits(design(templates, 2, 24, seed=0), stereotypes)
    weights = tabulate_fallback(edited, stereotype_table(stereotypes), seed=0).set_index(["pointer", "cue"]).weight
    assert np.isnan(weights["midpoint", "stereotype"])
    assert weights["midpoint", "always he"] - weights["midpoint", "always she"] == pytest.approx(0.6 + 0.5)


def test_strength_reading_controls_and_errors_are_the_planted_ones(templates):
    rows = design(templates, 2, 24, seed=0)
    stereotypes = {occupation: PRONOUNS[number % 2] for number, occupation in enumerate(templates.occupations)}
    edited = planted_edits(rows, stereotypes)
    patched, _ = draw_answers(Model(mention=2), 24, np.random.default_rng(0))
    wobble = np.resize([0.5, -0.5], len(rows))
    readings = rows.assign(layer=4, chosen=True, length=10, along_order_source=1 + wobble)
    readings = readings.assign(along_control_source=-1 + wobble, pointed=rows.place.where(rows.row >= 2, other=9))

    tables = {
        "binding_pointer": tabulate_pointer(patched, readings, edited, seed=0),
        "binding_controls": tabulate_controls(edited, seed=0),
        "binding_errors": tabulate_errors(readings, edited, seed=0),
        "binding_fallback": tabulate_fallback(edited, stereotype_table(stereotypes), seed=0),
    }
    pointer = tables["binding_pointer"].iloc[0]
    assert pointer[["separation", "gap", "effect", "margin"]].tolist() == pytest.approx([4, 0.2, 2, 1.5])
    assert pointer[["effect_noun", "effect_last", "effect_best"]].tolist() == pytest.approx([2, 0, 2], abs=0.5)
    assert tabulate_strength(readings, seed=0).separation.tolist() == pytest.approx([4])

    controls = tables["binding_controls"]
    assert controls.effect.tolist() == pytest.approx([2, 0, 0.5])
    assert controls.lead.tolist() == pytest.approx([np.nan, 2, 1.5], nan_ok=True)
    assert controls.push_effect.tolist() == pytest.approx([4, 0, 1])
    assert controls.pushed_accuracy.tolist() == [0, 0.75, 0.75]
    errors = tables["binding_errors"].set_index("answers")
    assert errors.pointed_right.to_dict() == pytest.approx({"all": 22 / 24, "right": 1, "wrong": 4 / 6})

    tables = {name: table.assign(condition="main", people=2) for name, table in tables.items()}
    text = " ".join(list_findings(tables))
    for part in ("So it has a pointer", "from 75% to 0%", "on 67%", "favour the latest pronoun by 1.50 nats"):
        assert part in text

    unread = tables["binding_pointer"].assign(effect_low=0, effect_best_low=0)
    (only_sentence,) = list_findings(tables | {"binding_pointer": unread})
    assert "leaves it open" in only_sentence
