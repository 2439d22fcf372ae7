import numpy as np
import pandas as pd
import pytest
from oracles import FORMS, PRONOUNS, attention_output, handles, option_scores, seen_by

from pronounlab.experiments.asking import ask
from pronounlab.experiments.heads.controls import ablate_against_matched, match_by_layer
from pronounlab.experiments.heads.locality import locality
from pronounlab.experiments.heads.routes import ablate_heads, find_route, rank_heads, score_heads
from pronounlab.experiments.heads.sample import head_sample
from pronounlab.tasks.pronouns.instances import split_occupations


@pytest.fixture(scope="module")
def sample(templates):
    return head_sample(templates, split_occupations(templates.occupations, 0.2, 0.2, 0), 1, 8, 6, "stratified", 0)


def logp(network, query, pronoun, replacements=()):
    def hook(head, vector):
        def replace(_, inputs):
            inputs[0][0, query.site, head * 8 : head * 8 + 8] = vector

        return replace

    hooks = [attention_output(network, at).register_forward_pre_hook(hook(h, v)) for at, h, v in replacements]
    with handles(*hooks):
        return option_scores(network, query)[PRONOUNS.index(pronoun)].item()


def test_heads_are_tested_on_other_occupations(sample):
    assert sample.split.value_counts().to_dict() == {"identify": 8, "test": 6}
    assert sample.groupby("occupation").split.nunique().max() == 1
    for near, far in zip(sample.near_spans, sample.far_spans, strict=True):
        assert near["r"] < near["g"]
        assert far["g"] < far["r"]


@pytest.mark.parametrize(
    ("name", "swapped", "clean", "corrupt", "pronoun"),
    [
        ("concept", False, "near", "far", "g"),
        ("token", False, "far", "near", "r"),
        ("concept", True, "far", "near", "g"),
        ("binding", True, "far", "exchanged", "g"),
    ],
)
def test_a_heads_score_by_hand(llama, prompts, sample, name, swapped, clean, corrupt, pronoun):
    rows, network, changes = sample[:8], llama.network, []
    queries = [ask(llama, prompts["cloze"], rows, order) for order in (clean, corrupt)]
    for source, base, scored in zip(*queries, rows[pronoun], strict=True):
        vector = seen_by(attention_output(network, 2), network, source.context, "input")[-1, 8:16]
        changes.append(logp(network, base, scored, [(2, 1, vector)]) - logp(network, base, scored))
    scores = score_heads(llama, prompts["cloze"], sample, find_route(name, swapped), 0).heads.set_index(
        ["layer", "head"]
    )
    assert len(scores) == 16
    assert scores.delta_logp[2, 1] == pytest.approx(np.mean(changes), abs=1e-4)


def test_ranking():
    scores = pd.DataFrame({"layer": 0, "head": range(3), "delta_logp": [-2, 0.5, 1], "delta_accuracy": [0.2, 0.2, 0]})
    assert rank_heads(scores, "logp", 2)["head"].tolist() == [2, 1]
    assert rank_heads(scores, "accuracy", 100)["head"].tolist() == [0, 1, 2]


def test_ablations_by_hand(llama, prompts, sample):
    heads = [(layer, head) for head in (2, 0, 3, 1) for layer in (1, 3, 0, 2)]
    ranked, route = pd.DataFrame(heads, columns=["layer", "head"]), find_route("token", False)
    single, curve, summary = ablate_heads(llama, prompts["cloze"], sample, route, ranked, 3, 0)

    def mean_and_margins(rows, ablated):
        zeros = [(*head, 0) for head in ablated]
        queries = ask(llama, prompts["cloze"], rows, "far")
        g, r = (
            np.array([logp(llama.network, q, p, zeros) for q, p in zip(queries, rows[v], strict=True)]) for v in "gr"
        )
        return r.mean(), g - r

    (base, base_margins), (_, margins) = mean_and_margins(sample[8:], []), mean_and_margins(sample[8:], heads[:3])
    assert single.delta_logp[2] == pytest.approx(mean_and_margins(sample[8:], heads[2:3])[0] - base, abs=1e-4)
    expected = [np.mean(base_margins > 0), np.mean(margins > 0), base_margins.mean(), margins.mean()]
    assert curve.loc[
        3, ["base_accuracy", "ablated_accuracy", "base_margin", "ablated_margin"]
    ].tolist() == pytest.approx(expected, abs=1e-4)
    # Random heads are as many as the ranked ones: none at the start, and all 16 at the end.
    same = np.isclose(curve.random_margin, curve.ablated_margin, atol=1e-4)
    assert same.tolist() == [True] + [False] * 15 + [True]
    correct = np.array([np.sum(mean_and_margins(sample[:8], heads[:n])[1] > 0) for n in range(17)])
    distances = np.abs(correct - correct[0]).tolist()
    assert max(distances) > 0
    assert summary.heads.tolist() == [distances.index(max(distances))]


@pytest.mark.parametrize("distractors", range(6))
def test_the_binding_route_exchanges_the_nouns_and_leaves_the_pronouns(templates, distractors):
    splits = split_occupations(templates.occupations, 0.2, 0.2, 0)
    participants = {task.occupation: task.participant for task in templates.tasks}
    for row in head_sample(templates, splits, distractors, 6, 6, "stratified", 0).itertuples():
        assert sum(role.startswith("r") for role in row.far_spans) == distractors
        (start, end), other = row.far_spans["occupation"], participants[row.occupation]
        rest = row.far[end:].replace(f"The {other} ", f"The {row.occupation} ", 1)
        assert row.exchanged == row.far[:start] + other + rest
        assert (row.near == row.far) == (distractors == 0)
        assert row.replaced[slice(*row.replaced_spans["g"])] == FORMS[row.case][row.r]


def test_the_top_heads_are_zeroed_and_resampled_as_by_hand(llama, prompts, sample):
    """With two test rows, each one's other row is known."""
    scores = pd.DataFrame({"layer": np.arange(16) // 4, "head": np.arange(16) % 4, "delta_logp": np.arange(16) == 9})
    table = ablate_against_matched(llama, prompts["cloze"], sample[:10], find_route("token", False), scores, 3, 0)
    rows, network = sample[8:10], llama.network
    queries = ask(llama, prompts["cloze"], rows, "far")
    others = [
        seen_by(attention_output(network, 2), network, query.context, "input")[-1, 8:16] for query in queries[::-1]
    ]
    for ours, vectors in zip(table.ablated_margin, ([0, 0], others), strict=True):
        margins = [
            logp(network, query, g, [(2, 1, vector)]) - logp(network, query, r, [(2, 1, vector)])
            for query, g, r, vector in zip(queries, rows.g, rows.r, vectors, strict=True)
        ]
        assert ours == pytest.approx(np.mean(margins), abs=1e-4)


def test_the_corrupt_runs_effect_is_that_of_the_route_with_its_runs_exchanged(llama, prompts, sample):
    scores = pd.DataFrame({"layer": np.arange(16) // 4, "head": np.arange(16) % 4, "delta_logp": np.arange(16) == 9})
    plain, swapped = (
        ablate_against_matched(llama, prompts["cloze"], sample, find_route("concept", swap), scores, 2, 0)
        for swap in (False, True)
    )
    np.testing.assert_allclose(plain.corrupt_effect_margin, swapped.effect_margin, atol=1e-6)
    assert not np.allclose(plain.corrupt_effect_margin, plain.effect_margin, atol=1e-6)


def test_matched_heads_are_other_heads_of_the_same_layers():
    top = np.arange(8) < np.array([[0], [3], [6]])
    draws = np.stack([match_by_layer(top, np.random.default_rng(seed)) for seed in range(20)])
    assert (draws.sum(axis=2) == [0, 3, 6]).all()
    assert ((draws & top).sum(axis=2) == [0, 0, 4]).all()
    assert draws[:, 1, 3:].any(axis=0).all()


def test_locality_without_noise_is_the_top_heads_share_of_the_squared_effects():
    effects = np.append([3, -2], np.full(38, 0.5))
    found = locality(np.tile(effects, (12, 1)), pd.Series(np.arange(12) % 9), 0)
    assert (found["locality"], found["signal"]) == pytest.approx((13 / 22.5, 22.5))
    assert found["signal"] > found["signal_null"]
    # The top two are 3 and 0.5, and the lowest two, -2 and 0.5, are left out.
    assert found["raising_locality"] == pytest.approx(9.25 / 18.25)


def test_noise_seldom_passes_for_a_signal():
    rng = np.random.default_rng(0)
    found = [locality(rng.normal(size=(24, 100)), pd.Series(range(24)), 0) for _ in range(200)]
    assert 0.01 <= np.mean([own["signal"] > own["signal_null"] for own in found]) <= 0.09


def test_under_forms_the_right_pronoun_must_beat_every_form_of_both(llama, prompts, templates):
    sample = head_sample(templates, split_occupations(templates.occupations, 0.2, 0.2, 0), 1, 4, 30, "stratified", 0)
    ranked, route, rows = pd.DataFrame({"layer": [1], "head": [2]}), find_route("token", False), sample[4:]
    pair, forms = (
        ablate_heads(llama, prompts["cloze"], sample, route, ranked, 2, 0, kind).curve for kind in ("pair", "forms")
    )
    hits = []
    for row, query in zip(rows.itertuples(), ask(llama, prompts["cloze"], rows, "far"), strict=True):
        words = [FORMS[row.case][row.g], *(FORMS[case][name] for case in FORMS for name in (row.g, row.r))]
        options = tuple(tuple(llama.tokenizer.encode(f" {word}", add_special_tokens=False)) for word in words)
        hits.append(option_scores(llama.network, query._replace(options=options)).argmax() == 0)
    assert forms.base_accuracy[0] == pytest.approx(np.mean(hits))
    assert forms.base_accuracy[0] < pair.base_accuracy[0]
    np.testing.assert_allclose(
        forms[["ablated_pair_accuracy", "ablated_margin"]], pair[["ablated_accuracy", "ablated_margin"]], atol=1e-5
    )
