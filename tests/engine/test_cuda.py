"""The engine on the GPUs at hand, against itself on the CPU."""

import numpy as np
import pytest
import torch
from oracles import open_engine, some_pairs, some_queries
from typer.testing import CliRunner

from pronounlab.cli import app
from pronounlab.engine.activations import sum_activations
from pronounlab.engine.generation import generate, scaled_neurons
from pronounlab.engine.interchange import evaluate
from pronounlab.engine.loading import load_model
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.rotations import random_rotation
from pronounlab.engine.scoring import score
from pronounlab.engine.sites import read_sites
from pronounlab.methods.das import TrainSet, TrainState, find_gradients, train
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.settings import default_training

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
LOW_RANK = default_training(method="low_rank", epochs=2)


def everything(model, templates, prompt, condition):
    bases, sources = some_pairs(model, templates, prompt)
    last, rows = some_queries(model, templates, prompt), np.arange(5)
    results = [score(model, bases), patch_vector(model, bases, sources, [0, 2])]
    for name in ("fast", "pyvene"):
        engine = open_engine(name, model, bases, sources, 1)
        learnt = train(engine, [TrainSet(rows, rows % 3, seed) for seed in (0, 1)], condition.das, condition.search)
        results += [evaluate(engine, rows, swap) for swap, *_ in learnt]
        start = random_rotation(32, 0, model.device, 4)
        (learnt,) = train(engine, [TrainSet(rows, rows % 3, 0, start=start)], condition.das, LOW_RANK)
        results.append(evaluate(engine, rows, learnt.swap))
    results.append(replace_sites(model, last, np.eye(16, dtype=bool).reshape(16, 4, 4), read_sites(model, bases)))
    results.append(sum_activations(model, ["He ran.", "She ran."], np.arange(2))["sum"])
    with scaled_neurons(model, np.arange(4 * 96).reshape(4, 96) % 2):
        return results, generate(model, [base.context for base in bases], 8)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.2)])
def test_cuda_agrees_with_the_cpu(model, folders, family, templates, prompts, defaults, precision, tolerance):
    arguments = templates, prompts["cloze"], defaults.conditions["main"]
    expected, replies = everything(model, *arguments)
    results, our_replies = everything(load_model(family, folders / family, precision, "cuda"), *arguments)
    for ours, theirs in zip(results, expected, strict=True):
        assert np.abs(ours - theirs).mean() < tolerance
    assert precision == "bfloat16" or our_replies == replies


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_training_step_never_waits_for_the_card(folders, family, templates, prompts, defaults, precision):
    model, main = load_model(family, folders / family, precision, "cuda"), defaults.conditions["main"]
    bases, sources = some_pairs(model, templates, prompts["cloze"])
    engine, rows = open_engine("fast", model, bases, sources, 1), np.arange(5)
    states = [TrainState(model, TrainSet(rows, rows % 3, seed), main.das, main.search) for seed in (0, 1)]
    states.append(
        TrainState(model, TrainSet(rows, rows % 3, 0, start=random_rotation(32, 0, "cuda", 4)), main.das, main.search)
    )
    torch.cuda.set_sync_debug_mode("error")
    try:
        for state, loss in zip(states, find_gradients(engine, states), strict=True):
            state.step(loss)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(state.curves[0, 0] > 0 for state in states)


def test_selftest_passes_on_the_cards():
    result = CliRunner().invoke(app, ["selftest", "--device", "cuda", "--shape", "tiny/gemma2"])
    assert result.exit_code == 0, result.output
