"""The binding experiment's patches and edits, held to plain hooks."""

from dataclasses import replace

import numpy as np
import pretend_cards
import pytest
import torch
from oracles import CLOSE, PRONOUNS, block, edited_scores, seen_by

from pronounlab.engine.loading import load_model
from pronounlab.engine.tokens import encode
from pronounlab.experiments.binding import patching
from pronounlab.experiments.binding.effects import hypothesis_effects
from pronounlab.experiments.binding.patching import find_pointers, order_effects, patch, tabulate
from pronounlab.experiments.binding.pointer import NounVectors, fit_centroids, read_pointer
from pronounlab.experiments.binding.steering import steer
from pronounlab.files.resuming import SavedState
from pronounlab.tasks.pronouns.binding import ASKED_NOUN, SOURCES, design
from pronounlab.tasks.pronouns.instances import restore

LAYERS = [0, 2]
SCORES = [f"logp_{pronoun}" for pronoun in PRONOUNS]


def query(model, prompt, rows, number, passage, position="noun"):
    question = prompt.ask(restore(rows, passage)[number], rows.order[number])
    return encode(model, [question], ASKED_NOUN if position == "noun" else None)[0]


def patched_by_hooks(model, plain, prompt, rows, number, source, position, layer):
    base_query = query(model, prompt, rows, number, "base", position)
    source_query = query(model, prompt, rows, number, source, position)
    scores = edited_scores(plain, base_query, source_query, layer, lambda _, vector: vector)
    return dict(zip(PRONOUNS, scores.tolist(), strict=True))


@pytest.mark.parametrize(("prompt_name", "people"), [("cloze", 3), pytest.param("choice", 2, marks=pytest.mark.slow)])
def test_each_effect_is_that_of_plain_hooks(model, plain, templates, prompts, prompt_name, people):
    prompt = prompts[prompt_name]
    rows = design(templates, people, 12, seed=1).iloc[:2]
    answers = tabulate(rows, patch(model, prompt, rows, LAYERS, SOURCES).scores, LAYERS, SOURCES, PRONOUNS)
    row = rows.iloc[1]
    for position, layer in [("noun", 0), ("last", 2)]:
        logp = {source: patched_by_hooks(model, plain, prompt, rows, 1, source, position, layer) for source in SOURCES}
        stored = answers.set_index(["row", "position", "layer", "source"])[SCORES]
        for source, scores in logp.items():
            np.testing.assert_allclose(stored.loc[1, position, layer, source], list(scores.values()), **CLOSE)

        q_over_p = {source: scores[row.q] - scores[row.p] for source, scores in logp.items()}
        t_over_p = {source: scores[row.t] - scores[row.p] for source, scores in logp.items()}
        expected = {
            "noun": q_over_p["noun_source"] - q_over_p["control_source"],
            "order": q_over_p["order_source"] - q_over_p["control_source"],
            "answer": t_over_p["control_source"] - t_over_p["answer_control"],
        }
        for hypothesis, effect in expected.items():
            ours = hypothesis_effects(answers, hypothesis).set_index(["row", "position", "layer"]).effect
            np.testing.assert_allclose(ours[1, position, layer], effect, **CLOSE)


@pytest.fixture(scope="module")
def found(llama, templates, prompts):
    """Twelve rows with their patches and pointers, on the tiny Llama."""
    rows = design(templates, 2, 12, seed=0)
    patched = patch(llama, prompts["cloze"], rows, LAYERS, SOURCES)
    answers = tabulate(rows, patched.scores, LAYERS, SOURCES, PRONOUNS)
    _, pointers = find_pointers(rows, answers, patched.vectors, LAYERS)
    return rows, patched, answers, pointers


@pytest.mark.parametrize("family", ["llama"], indirect=True)
def test_the_pointer_and_its_edits_are_those_of_plain_hooks(model, plain, prompts, found):
    prompt = prompts["cloze"]
    rows, _, answers, pointers = found
    row = rows.iloc[7]
    others = rows[rows.half != row.half]
    effects = (
        hypothesis_effects(answers, "order").query("position == 'noun' and half != @row.half").groupby("layer").effect
    )
    layer = (effects.mean() - effects.sem()).idxmax()

    def vector(number, passage):
        asked = query(model, prompt, rows, number, passage)
        return seen_by(block(plain, layer), plain, asked.context, "output")[asked.site]

    mentions = {0: [], 1: []}
    for other in others.itertuples():
        mentions[other.place].append(vector(other.row, "control_source"))
        mentions[other.other_place].append(vector(other.row, "order_source"))
    means = {place: torch.stack(vectors).mean(0) for place, vectors in mentions.items()}
    gap = means[row.other_place] - means[row.place]
    line = gap / gap.norm()

    base = query(model, prompt, rows, row.row, "base")
    unembedding = plain.lm_head.weight * plain.model.norm.weight
    by_option = {name: unembedding[list(tokens)].mean(0) for name, tokens in zip(PRONOUNS, base.options, strict=True)}
    answer_basis = torch.linalg.qr(torch.stack(list(by_option.values())).T).Q
    towards_q = torch.nn.functional.normalize(by_option[row.q] - by_option[row.p], dim=0)
    order_source = vector(row.row, "order_source")
    edits = {
        ("none", "none"): lambda h, _: h,
        ("pointer", "order_source"): lambda h, _: h + (order_source - h) @ line * line,
        ("pointer", "control_source"): lambda h, _: h + (vector(row.row, "control_source") - h) @ line * line,
        ("pointer", "midpoint"): lambda h, _: h + ((means[0] + means[1]) / 2 - h) @ line * line,
        ("pointer", "pushed"): lambda h, _: h + 2 * gap,
        ("answer", "order_source"): lambda h, _: h + (order_source - h) @ answer_basis @ answer_basis.T,
        ("answer", "pushed"): lambda h, _: h + 2 * gap.norm() * towards_q,
    }
    edited = steer(model, prompt, rows, pointers, seed=0).set_index(["row", "direction", "edit"])
    for (direction, name), edit in edits.items():
        shifted = edit(vector(row.row, "base"), None)
        expected = edited_scores(plain, base, base, layer, lambda *_, shifted=shifted: shifted)
        np.testing.assert_allclose(edited.loc[(row.row, direction, name), SCORES].to_numpy(float), expected, **CLOSE)


@pytest.mark.slow
def test_a_model_on_two_cards_gives_the_same(llama, folders, prompts, found, monkeypatch):
    rows, whole, _, pointers = found
    expected = steer(llama, prompts["cloze"], rows, pointers, seed=0)
    model = load_model("llama", folders / "llama", device="cpu")
    constructors, operations = pretend_cards.install(monkeypatch.setattr)
    with constructors, operations:
        sharded = pretend_cards.shard(model)
        patched = patch(sharded, prompts["cloze"], rows, LAYERS, SOURCES)
        edited = steer(sharded, prompts["cloze"], rows, pointers, seed=0)
    np.testing.assert_allclose(patched.scores, whole.scores, **CLOSE)
    np.testing.assert_allclose(edited[SCORES], expected[SCORES], **CLOSE)


def test_a_model_with_no_known_final_norm_lacks_only_the_answer_control(llama, prompts, found):
    rows, _, _, pointers = found
    unlisted = replace(llama, family=llama.family._replace(final_norm=""))
    assert set(steer(unlisted, prompts["cloze"], rows, pointers, seed=0).direction) == {"none", "pointer", "random"}


def test_order_effects_are_the_stage_s(llama, prompts, found):
    rows, _, answers, _ = found
    expected = hypothesis_effects(answers, "order").query("row < 2").groupby(["position", "layer"]).effect.mean()
    np.testing.assert_allclose(order_effects(llama, prompts["cloze"], rows.iloc[:2], LAYERS).effect, expected, **CLOSE)


def test_a_killed_job_goes_on_from_its_last_round(llama, prompts, found, tmp_path, monkeypatch):
    rows, whole, _, _ = found
    small = replace(llama, tokens_per_batch=2 * patching.BATCH_TOKENS_PER_ROW, budget=200_000)
    monkeypatch.setattr(SavedState, "due", True)
    state = SavedState(tmp_path / "state.safetensors", "identity")
    patch(small, prompts["cloze"], rows.iloc[:2], LAYERS, SOURCES, state)

    # The first two rows can no longer be asked, so they must come from the state.
    spoilt = rows.iloc[:3].assign(base=["", "", rows.base[2]])
    resumed = patch(small, prompts["cloze"], spoilt, LAYERS, SOURCES, state)
    np.testing.assert_allclose(resumed.scores, whole.scores[:3], **CLOSE)
    np.testing.assert_allclose(resumed.vectors, whole.vectors[:3], **CLOSE)


@pytest.mark.parametrize("people", [2, 3])
def test_planted_centroids_are_found_from_the_other_half_whatever_the_nouns_add(templates, people):
    rng = np.random.default_rng(people)
    rows = design(templates, people, 20, seed=0)
    planted = rng.normal(size=(2, people, 16))
    nouns = 10 * rng.normal(size=(len(rows), 16))
    vectors = NounVectors(
        base=planted[1 - rows.half, rows.place],
        order_source=planted[rows.half, rows.other_place] + nouns,
        control_source=planted[rows.half, rows.place] + nouns,
    )
    centroids = fit_centroids(rows, vectors)
    for half in (0, 1):
        np.testing.assert_allclose(centroids[half], planted[1 - half] + nouns[rows.half != half].mean(axis=0))

    reading = read_pointer(rows, vectors, planted[::-1])
    gaps = np.linalg.norm(planted[1 - rows.half, rows.other_place] - vectors.base, axis=1)
    assert (reading["pointed"] == rows.place).all()
    np.testing.assert_allclose(reading["along_base"], -gaps / 2)
