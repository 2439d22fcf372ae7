import numpy as np
import pandas as pd
import pytest
import torch
from oracles import PRONOUNS, block, edited_scores, option_scores, seen_by

from calibration.case import UNEVEN
from calibration.subspaces import TRAINED, _draw_das_row
from pronounlab.experiments.asking import ask
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.controls import measure_iia
from pronounlab.methods.recovery import holds_variable, rests_on_margins
from pronounlab.methods.settings import default_training
from pronounlab.methods.subspaces import Trainer, TrainingRun, align
from pronounlab.methods.verdicts import SampleSize, decide
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.designs import design_pairs
from pronounlab.tasks.pronouns.pairs import draw_pairs, to_stored
from pronounlab.tasks.pronouns.readers import read_prompt, read_templates

SHORT = default_training(epochs=2, examples_per_step=6, permuted=True, seeds=3)


def test_measures_by_hand():
    answers = {"label": "aaab", "prediction": "aaba", "unintervened": "bbbb", "occupation": "xyxy"}
    answers = pd.DataFrame({key: list(text) for key, text in answers.items()})
    row = measure_iia(
        answers.assign(stereotype_share=1, logp_a=0, logp_b=0, hit_random=0.1, hit_full=True), 0, "occupation"
    )
    expected = {"iia": 0.5, "iia_none": 0.25, "iia_majority": 0.75, "iia_random": 0.1, "iia_full": 1, "n": 4}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert row["best_null"] == row["iia"] + 0.25
    assert (row["advantage"], row["unchanged"], row["chance"]) == (-0.25, 0.25, 0.5)
    assert np.isnan(row["iia_permuted"])
    assert (row["advantage_none"], row["advantage_random"]) == pytest.approx((0.25, 0.4))
    assert measure_iia(answers.assign(logp_a=0, hit_permuted=True), 0, "occupation")["best_null"] == 0.75


@pytest.mark.parametrize("mechanism", "GRS")
def test_each_control_against_plain_hooks(llama, prompts, draw, defaults, mechanism):
    prompt, train_pairs, tested = (
        prompts["cloze"],
        draw("train", 12, mechanism, "interchange"),
        draw("test", 18, "GRS", "interchange"),
    )
    setup = set_up(llama, prompt, [0], "pronoun", "fast", defaults.conditions["main"].das, 0)
    (result,) = align(setup, train_pairs, tested, SHORT)
    own, foreign, (swap, twin) = (
        tested[tested.mechanism == mechanism],
        tested[tested.mechanism != mechanism],
        result.trained,
    )

    def said(rows, edit, column="source"):
        queries = zip(*(ask(llama, prompt, rows, name, "pronoun") for name in ("base", column)), strict=True)
        return np.array([PRONOUNS[edited_scores(llama.network, *pair, 0, edit).argmax()] for pair in queries])

    plain = np.array(
        [PRONOUNS[option_scores(llama.network, base).argmax()] for base in ask(llama, prompt, tested, "base")]
    )
    bases, sources = (ask(llama, prompt, own, name, "pronoun") for name in ("base", "source"))
    none, text = (np.stack([option_scores(llama.network, query) for query in side]) for side in (bases, sources))
    moved = own.label.map({"he": "she", "she": "they", "they": "he"})
    expected = {
        "iia": np.mean(said(own, swap) == own.label),
        "iia_none": np.mean(plain[own.index] == own.label),
        "iia_majority": 1 / 3,
        "iia_other_source": np.mean(said(own, swap, "other_source") == own.label),
        "iia_permuted": np.mean(said(own, twin) == moved),
        "iia_full": np.mean(said(own, lambda _, source: source) == own.label),
        "iia_text": np.mean(np.array(PRONOUNS)[text.argmax(1)] == own.label),
        "isolation": np.mean(said(foreign, swap) == plain[foreign.index]),
    }
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)

    def effect(edit=None):
        edited = [edited_scores(llama.network, *pair, 0, edit) for pair in zip(bases, sources, strict=True) if edit]
        change, rows = (np.stack(edited) if edit else text) - none, range(len(own))
        return np.mean(
            change[rows, own.p.map(PRONOUNS.index)] - change[rows, own[mechanism.lower()].map(PRONOUNS.index)]
        )

    full, basis = effect(lambda _, source: source), swap.rotation[:, swap.dimensions :]
    rest = basis @ basis.T + torch.outer(swap.rotation[:, 0], swap.rotation[:, 0]) / 2
    natural = {"effect_text": effect(), "effect_full": full, "share": effect(swap) / full}
    natural["share_complement"] = effect(lambda base, source: base + (source - base) @ rest) / full
    assert {key: result.metrics[key] for key in natural} == pytest.approx(natural, rel=0.01, abs=1e-4)
    assert not result.metrics["converged"]  # after four steps
    relabelled = train_pairs.assign(label=train_pairs.label.map({"he": "she", "she": "they", "they": "he"}))
    ((alone, *_),) = Trainer(setup, relabelled, SHORT).train([TrainingRun(mechanism)])
    torch.testing.assert_close(alone.rotation, twin.rotation, atol=1e-4, rtol=0)
    assert not torch.allclose(alone.rotation, swap.rotation, atol=1e-3)
    assert result.metrics["seeds"] == 3
    assert result.metrics["iia_min"] <= result.metrics["iia"] <= result.metrics["iia_max"]


def test_the_look_alikes_against_plain_hooks(model, plain, prompts, draw, defaults):
    prompt = prompts["cloze"]
    layer = 1
    tested = draw("test", 6, "G", "interchange")
    compared = draw("train", 6, "R", "interchange")
    setup = set_up(model, prompt, [layer], "pronoun", "fast", defaults.conditions["main"].das, 0)
    training = default_training(method="pca", dimensions=[2], seeds=1)
    (result,) = align(setup, draw("train", 6, "G", "interchange"), tested, training, compared_pairs=compared)

    def vectors(column):
        queries = ask(model, prompt, compared, column, "pronoun")
        return torch.stack([seen_by(block(plain, layer), plain, one.context, "output")[one.site] for one in queries])

    def projector(directions):
        return torch.linalg.pinv(directions, rtol=1e-5) @ directions

    def answer_projector(query):
        tokens = sorted({token for option in query.options for token in option})
        rows = plain.get_output_embeddings().weight[tokens]
        norm = plain.base_model.get_submodule(model.family.final_norm)
        if isinstance(norm, torch.nn.LayerNorm):
            rows = rows * norm.weight
            return projector(rows - rows.mean(dim=1, keepdim=True))
        return projector(rows * norm(torch.ones(model.width)))

    of_recency = projector(torch.linalg.svd(vectors("source") - vectors("base")).Vh[:2])
    controls = {
        "word": (0, lambda _: torch.eye(model.width)),
        "answer": (layer, answer_projector),
        "other_mechanism": (layer, lambda _: of_recency),
    }
    bases = ask(model, prompt, tested, "base", "pronoun")

    def scores(column, at, find_projector):
        edited = []
        for base, source in zip(bases, ask(model, prompt, tested, column, "pronoun"), strict=True):
            swapped = find_projector(base)
            edited.append(edited_scores(plain, base, source, at, lambda h, new, p=swapped: h + (new - h) @ p))
        return np.stack(edited)

    rows = range(len(tested))
    label = tested.p.map(PRONOUNS.index)
    for control, (at, find_projector) in controls.items():
        from_source = scores("source", at, find_projector)
        change = from_source - scores("other_source", at, find_projector)
        specific = change[rows, label] - change[rows, tested.g.map(PRONOUNS.index)]
        np.testing.assert_allclose(result.answers[f"specific_{control}"], specific, atol=1e-4)
        assert np.abs(specific).max() > 1e-3
        assert result.metrics[f"iia_{control}"] == pytest.approx(np.mean(from_source.argmax(axis=1) == label))


def test_a_verdict_in_nats_needs_a_finished_training():
    row = pd.Series(_draw_das_row(2, UNEVEN, TRAINED, 0))
    sample = SampleSize(row.n, "rows", "")
    assert rests_on_margins(row)
    assert decide(holds_variable("S", row, sample)).verdict == "supported"
    row["converged"] = False
    assert decide(holds_variable("S", row, sample)).verdict == "inconclusive"


def test_a_neopronoun_is_trained_over_all_its_tokens(llama, defaults):
    sets, main = [*PRONOUNS, "xe"], defaults.conditions["main"]
    read, prompt = read_templates(sources.TEMPLATES["builtin"], sets), read_prompt(sources.PROMPTS["cloze"], sets)
    del read.tasks[15:]
    stored = to_stored(read, design_pairs(read, dict.fromkeys(read.occupations, "xe"), "table1", main.split, 0))
    assert stored.dataset.value_counts().nunique() == 1
    train_pairs = draw_pairs(read, stored, ["train"], 6, 0, "S")
    assert set(train_pairs.label) == {"xe"}
    # So cold and so wide a mask swaps the whole vector, but for half of one dimension.
    das = main.das.model_copy(
        update={"temperature": (1e-3, 1e-3), "boundary_start": 1.0, "rotation_learning_rate": 1e-9}
    )
    ((swap, curves, *_),) = Trainer(set_up(llama, prompt, [1], "pronoun", "fast", das, 0), train_pairs, SHORT).train(
        [TrainingRun("S")]
    )
    swap = type(swap)(swap.rotation, torch.ones(1))
    queries = zip(*(ask(llama, prompt, train_pairs, name, "pronoun") for name in ("base", "source")), strict=True)
    losses = [-edited_scores(llama.network, *pair, 1, swap)[3] for pair in queries]
    assert curves.loss[0] == pytest.approx(np.mean(losses) + 1, abs=1e-3)
