"""A GPT-2 built so that the latest pronoun reaches the answer through one head, and lives in one subspace."""

import shutil
from copy import deepcopy
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import FORMS
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel
from typer.testing import CliRunner

from pronounlab.cli import app
from pronounlab.engine.loading import load_model
from pronounlab.experiments.heads.routes import ablate_heads, find_route, rank_heads, score_heads
from pronounlab.experiments.heads.sample import head_sample
from pronounlab.experiments.subspaces.layers import select_layers, selected_layers
from pronounlab.experiments.subspaces.nouns import exchange_nouns
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.experiments.tracing.circuit_figure import draw_circuit
from pronounlab.experiments.tracing.circuits import find_task_circuit
from pronounlab.experiments.tracing.declaration import EXPERIMENT
from pronounlab.experiments.tracing.figures import task_circuit
from pronounlab.experiments.tracing.findings import describe_heads
from pronounlab.files.tables import combine, read_csv, to_csv
from pronounlab.methods.circuit_search import Through, default_circuit
from pronounlab.methods.controls import NULLS
from pronounlab.methods.kinds import is_a_mechanism
from pronounlab.methods.recovery import find_doubts, holds_variable, text_matters
from pronounlab.methods.settings import default_training
from pronounlab.methods.subspaces import align
from pronounlab.methods.verdicts import SampleSize, decide, despite_doubts
from pronounlab.tasks.pairs.table import PairTable
from pronounlab.tasks.pronouns.instances import split_occupations

LAYER, HEAD = 2, 1
# Dimensions of the residual stream. The rest hold noise.
CONSTANT, PRONOUN, POSITION, WORD, ANSWER = [0, 1], 2, 3, [4, 5, 6], [7, 8, 9]
TRAINING = default_training(epochs=8, examples_per_step=8, permuted=True, seeds=1)


@pytest.fixture(scope="module")
def planted(folders, tmp_path_factory):
    folder = shutil.copytree(folders / "gpt2", tmp_path_factory.mktemp("planted") / "model")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    config = GPT2Config.from_pretrained(folder, tie_word_embeddings=False, initializer_range=0.02)
    torch.manual_seed(0)
    network = GPT2LMHeadModel(config).requires_grad_(False)
    body, unembedding = network.transformer, network.lm_head.weight
    body.wte.weight.normal_(0, 0.3)[:, :10] = 0
    body.wte.weight[:, CONSTANT] = torch.tensor([40.0, -40.0])  # so that every layer norm divides by about 10
    body.wpe.weight.zero_()[:, POSITION] = torch.arange(512) / 100
    unembedding.zero_()
    for forms in FORMS.values():
        for index, form in enumerate(forms.values()):
            (token,) = tokenizer.encode(f" {form}")
            body.wte.weight[token, [PRONOUN, WORD[index]]] = 1
            unembedding[token, ANSWER[index]], unembedding[token, CONSTANT[0]] = 60, 3
    for block in body.h:
        block.attn.c_proj.weight[:, :10] = block.mlp.c_proj.weight[:, :10] = 0
    attention, start = body.h[LAYER].attn, 8 * HEAD
    query, key, value = (attention.c_attn.weight[:, at + start : at + start + 8].zero_() for at in (0, 32, 64))
    query[CONSTANT[0], 0], key[PRONOUN, 0], key[POSITION, 0] = 10, 100, 100
    value[WORD, [0, 1, 2]] = 10
    attention.c_proj.weight[start : start + 8] = 0
    attention.c_proj.weight[[start, start + 1, start + 2], ANSWER] = 1
    network.save_pretrained(folder)
    return load_model("planted", folder, device="cpu")


@pytest.fixture(scope="module")
def search(planted, prompts, draw, defaults):
    das = defaults.conditions["main"].das.model_copy(update={"rotation_learning_rate": 0.02, "temperature": (5, 0.1)})

    def run(layer, mechanism="R", training=TRAINING):
        train_pairs, tested = draw("train", 240, mechanism, "interchange"), draw("test", 120, "GR", "interchange")
        return align(
            set_up(planted, prompts["cloze"], [layer], "response", "fast", das, 0), train_pairs, tested, training
        )[0]

    return run


def verdict(figures):
    """Each run is its own positive control."""
    row, sample = pd.Series(figures), SampleSize(figures["n"], "rows", "")
    tests = despite_doubts(find_doubts(row, row, "training"), holds_variable("it", row, sample))
    return decide([text_matters("it", row, sample), *tests]).verdict


def test_the_layer_search_finds_the_layer(search):
    quick = TRAINING.model_copy(update={"epochs": 1, "permuted": False})
    curves = pd.DataFrame({"mechanism": "R"} | search(layer, training=quick).metrics for layer in range(4))
    assert selected_layers(select_layers(curves, inference_only=False)) == {"R": LAYER}
    assert curves.iia[:LAYER].max() < 0.1


def test_das_finds_the_subspace_and_no_null_control_comes_close(search):
    result = search(LAYER)
    figures, swap = result.metrics, result.trained.swap
    assert min(figures["iia"], figures["iia_full"], figures["isolation"]) > 0.9
    assert max(figures[f"iia_{name}"] for name in NULLS) < 0.65
    assert swap.dimensions < 12  # of 32, and 16 at the start
    contrasts = torch.tensor([[1.0, -1, 0], [1, 1, -2]])
    inside = (contrasts @ swap.rotation[ANSWER, : swap.dimensions]).norm(dim=1) / contrasts.norm(dim=1)
    assert inside.min() > 0.95
    assert figures["converged"]
    assert verdict(figures) == "supported"


def with_detour(planted, copies_any_pronoun):
    """The head now writes to directions that no logit reads, and the last MLP turns those into the answer."""
    model = deepcopy(planted)
    attention = model.network.transformer.h[LAYER].attn
    mlp = model.network.transformer.h[LAYER + 1].mlp
    start = 8 * HEAD
    attention.c_proj.weight[start : start + 8] = 0
    attention.c_proj.weight[[start, start + 1, start + 2], WORD] = 1
    mlp.c_fc.weight[:, :3] = 0
    mlp.c_fc.weight[WORD, [0, 1, 2]] = 10
    mlp.c_fc.bias[:3] = 4  # at which the GELU is linear
    mlp.c_proj.weight[[0, 1, 2], ANSWER] = 1
    mlp.c_proj.bias[ANSWER] = -4
    if copies_any_pronoun:
        attention.c_attn.weight[POSITION, 32 + start] = 0
    return model


@pytest.mark.parametrize(
    ("copies_any_pronoun", "site", "layer", "compared", "kind"),
    [
        (False, "pronoun", LAYER - 1, "GS", "the word"),
        # G's pairs differ here only by a trace of the head's output, so their directions would be R's.
        (False, "response", LAYER, "S", "none of these"),
        (False, "response", LAYER + 1, "GS", "the answer"),
        (True, "response", LAYER, "GS", "shared"),
        (True, "response", LAYER, "S", "shared"),  # S's directions are no match, and only the leak shows it
        (False, "response", LAYER - 1, "GS", "no clear effect"),
    ],
)
def test_only_a_mechanism_passes_for_one(
    planted, prompts, draw, defaults, copies_any_pronoun, site, layer, compared, kind
):
    model = with_detour(planted, copies_any_pronoun)
    setup = set_up(model, prompts["cloze"], [layer], site, "fast", defaults.conditions["main"].das, 0)
    train_pairs = draw("train", 48, "R", "interchange")
    tested = draw("test", 48, "GR" if site == "response" else "R", "interchange")
    compared_pairs = draw("train", 24, compared, "interchange")
    training = default_training(method="pca", dimensions=[2], seeds=1)
    (result,) = align(setup, train_pairs, tested, training, compared_pairs=compared_pairs)

    row = pd.Series(result.metrics)
    sample = SampleSize(row.n, "rows", "")
    assert row.kind == kind
    assert np.isnan(row.iia_permuted)  # PCA has no twin
    holds = decide(holds_variable("R", row, sample)).verdict
    assert (holds == "supported") == (kind != "no clear effect")
    is_mechanism = decide(is_a_mechanism("R", row, sample)).verdict
    assert is_mechanism == ("supported" if kind == "none of these" else "not supported")


def test_a_variable_that_the_model_never_reads_is_not_supported(search, planted, prompts, templates):
    assert (
        verdict(search(LAYER, "G", TRAINING.model_copy(update={"epochs": 2, "permuted": False})).metrics)
        == "not supported"
    )
    # Copying the latest pronoun is right in one order, and that is no binding.
    nouns = exchange_nouns(planted, prompts["cloze"], templates, 40, 0).set_index("order")
    assert nouns.margin["near"] > 4
    assert nouns.effect_high.max() < 0.1


def test_a_true_variable_is_not_refuted_by_a_rotation_that_does_nothing_yet(search):
    figures = search(LAYER, training=TRAINING.model_copy(update={"epochs": 1, "examples_per_step": 240})).metrics
    assert figures["iia"] < 0.6
    assert not figures["converged"]
    assert verdict(figures) != "not supported"


@pytest.mark.parametrize(("name", "found"), [("concept", True), ("token", True), ("binding", False)])
def test_the_copying_head_is_found_and_is_not_taken_for_a_binding_head(planted, prompts, templates, name, found):
    sample = head_sample(templates, split_occupations(templates.occupations, 0.2, 0.2, 0), 1, 12, 12, "stratified", 0)
    route = find_route(name, False)
    scores = score_heads(planted, prompts["cloze"], sample, route, 0)
    strong = scores.heads.query("delta_logp > 0.5")
    assert strong[["layer", "head"]].to_numpy().tolist() == [[LAYER, HEAD]] * found
    if found:
        assert scores.route.concentration_low.item() > 0.95
        assert scores.route.locality.item() > 0.95
        curve = ablate_heads(planted, prompts["cloze"], sample, route, rank_heads(scores.heads, "logp", 1), 8, 0).curve
        assert abs(curve.base_margin[1]) > 4 > 0.5 > abs(curve.ablated_margin[1])
        assert (
            np.sign(curve.effect_margin_low[1])
            == np.sign(curve.effect_margin_high[1])
            == -np.sign(curve.base_margin[1])
        )


def copying_pairs():
    """Eight groups of pairs, whose answer is the latest pronoun."""
    rows = []
    for person in ["nurse", "pilot", "clerk", "baker", "judge", "cook", "guard", "farmer"]:
        text = f"The {person} said that {{}} was late and that"
        rows += [
            (text.format(one), text.format(other), one, other, person) for one, other in permutations(FORMS["NOM"], 2)
        ]
    return PairTable(pd.DataFrame(rows, columns=["base", "source", "base_answer", "source_answer", "group"]), bos=False)


def test_the_planted_head_is_the_circuit(planted):
    settings = default_circuit(checked=4, draws=2, rows=12)
    circuit = find_task_circuit(planted, copying_pairs(), settings, seed=0)
    summary = circuit.summary.iloc[0]
    assert (summary.outcome, summary.members) == ("found", f"{LAYER}.{HEAD} at last")
    assert min(summary.sufficiency, summary.necessity) > 0.95
    assert abs(summary.random_sufficiency) < 0.05
    assert f"The circuit has 1 head: {LAYER}.{HEAD} at last." in str(circuit)

    # The head reads the pronoun's vector through its value.
    following = find_task_circuit(planted, copying_pairs(), settings, seed=0, through=Through(1, "change"))
    assert following.summary.members[0] == summary.members
    assert set(following.paths.query("share > 0.5").to) == {"value", "logits"}
    assert "vector" in [text.get_text() for text in draw_circuit(following).axes[0].texts]


def test_a_model_in_which_every_head_copies_or_none_does_has_no_circuit(planted):
    spread = deepcopy(planted)
    original = planted.network.transformer.h[LAYER].attn
    part = slice(8 * HEAD, 8 * HEAD + 8)
    for block in spread.network.transformer.h:
        by_input = original.c_attn.weight.unflatten(1, (3, 32))
        block.attn.c_attn.weight[:] = by_input[:, :, part].repeat(1, 1, 4).flatten(1)
        block.attn.c_proj.weight[:] = original.c_proj.weight[part].repeat(4, 1) / 16
    settings = default_circuit(checked=0, draws=2, rows=12, most=4)
    circuit = find_task_circuit(spread, copying_pairs(), settings, seed=0)
    assert circuit.summary.outcome[0] == "not reached"
    assert circuit.summary.sufficiency[0] == pytest.approx(4 / 16, abs=0.02)

    for block in spread.network.transformer.h:
        block.attn.c_proj.weight.zero_()
    circuit = find_task_circuit(spread, copying_pairs(), settings, seed=0)
    assert str(circuit).startswith("There is no clear effect to explain")
    assert "no clear effect" in draw_circuit(circuit).axes[0].get_title()


def test_a_studys_report_names_and_draws_the_circuit_beside_a_model_without_one(planted, llama, tmp_path):
    settings = default_circuit(checked=2, draws=1, rows=12, most=2)
    models = {"planted": planted, "random": llama}
    circuits = [find_task_circuit(model, copying_pairs(), settings, seed=0) for model in models.values()]
    tables = {}
    for name, parts in zip(EXPERIMENT.figures["task_circuit"].tables, zip(*circuits, strict=True), strict=True):
        (tmp_path / name).write_text(to_csv(combine(parts, [{"model": model, "task": "copy"} for model in models])))
        tables[name] = read_csv(tmp_path / name)

    titles = [axes.get_title() for axes in task_circuit(*tables.values()).axes if axes.get_title()]
    assert titles[0].startswith("planted, copy: 1 head carries")
    assert titles[1] == "random, copy: there is no clear effect to explain"
    (sentence,) = describe_heads(tables, "copy", "answer")
    assert sentence == f"The task copy: {circuits[0]}"


def test_the_command_finds_the_planted_head(planted, tmp_path):
    planted.network.save_pretrained(tmp_path / "model")
    planted.tokenizer.save_pretrained(tmp_path / "model")
    copying_pairs().frame[["base", "source", "base_answer", "source_answer", "group"]].to_csv(tmp_path / "pairs.csv")
    command = [
        "trace",
        "--model",
        str(tmp_path / "model"),
        str(tmp_path / "pairs.csv"),
        "--tables",
        str(tmp_path / "out"),
    ]
    assert "Add --circuit" in CliRunner().invoke(app, command).output

    command += ["--circuit", "--at", "last", "--most", "2", "--plot", str(tmp_path / "circuit.svg")]
    result = CliRunner().invoke(app, command)
    assert f"The circuit has 1 head: {LAYER}.{HEAD} at last." in result.stderr
    assert result.stdout == (tmp_path / "out" / "heads.csv").read_text()
    assert (tmp_path / "circuit.svg").exists()
    assert "Name a new folder" in CliRunner().invoke(app, command).output
