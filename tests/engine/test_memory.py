"""A card with room for only so many tokens, which fails halfway up the model."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from oracles import CLOSE, open_engine, some_pairs

from pronounlab.engine.activations import sum_activations
from pronounlab.engine.generation import generate
from pronounlab.engine.interchange import evaluate
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.scoring import score
from pronounlab.engine.sites import read_sites
from pronounlab.engine.subspaces import BoundlessIntervention
from pronounlab.errors import InputError
from pronounlab.methods.das import TrainSet, train
from pronounlab.methods.patching import patch_vector

ROWS = np.arange(12)


def card(model, tokens, after=0):
    """No hook, because pyvene removes them all."""
    calls, module = iter(range(10**6)), model.neuron_projection(2)

    def forward(x, plain=module.forward):
        if next(calls) >= after and x.shape[0] * x.shape[1] > tokens:
            raise torch.OutOfMemoryError
        return plain(x)

    return patch.object(module, "forward", forward)


@pytest.fixture(scope="module")
def queries(llama, templates, prompts):
    return some_pairs(llama, templates, prompts["cloze"], rows=12)


WORK = {
    "score": lambda model, bases, _: score(model, bases),
    "patch": lambda model, bases, sources: patch_vector(model, bases, sources, [0, 1]),
    "heads": lambda model, bases, sources: replace_sites(
        model, bases, np.ones((1, 4, 4), bool), read_sites(model, sources)
    ),
    "statistics": lambda model, *_: (
        sum_activations(model, [f"{n} owls sat on the roof." * 4 for n in ROWS], ROWS % 3)["sum"] / 100
    ),
    "generation": lambda model, bases, _: [
        hash(reply) % 1000 for reply in generate(model, [b.context for b in bases], 4)
    ],
    "evaluation": lambda model, bases, sources: evaluate(
        open_engine("fast", model, bases, sources, 1), ROWS, BoundlessIntervention(torch.eye(32), torch.tensor([0.5]))
    ),
}


@pytest.mark.parametrize("work", WORK)
def test_the_batch_is_halved_and_the_result_stays(llama, queries, work):
    model = replace(llama, tokens_per_batch=512)
    with card(model, 100):
        result = WORK[work](model, *queries)
    assert model.tokens_per_batch in (64, 128)
    np.testing.assert_allclose(result, WORK[work](llama, *queries), **CLOSE)


@pytest.mark.parametrize("engine", ["fast", "pyvene"])
def test_a_step_that_fails_midway_is_taken_again_with_the_same_examples(llama, queries, defaults, engine):
    main = defaults.conditions["main"]

    def run(model):
        return train(open_engine(engine, model, *queries, 1), [TrainSet(ROWS, ROWS % 3, 0)], main.das, main.training)[0]

    model, (swap, curves, *_) = replace(llama, tokens_per_batch=256), run(llama)
    with card(model, 300 if engine == "pyvene" else 110, after=5):
        ours, our_curves, *_ = run(model)
    assert model.tokens_per_batch < 256
    np.testing.assert_allclose(our_curves.loss, curves.loss, **CLOSE)
    np.testing.assert_allclose(ours.rotation, swap.rotation, **CLOSE)


def test_a_training_pass_keeps_to_its_room_and_scoring_does_not_need_it(llama, queries):
    engine = open_engine("fast", replace(llama), *queries, 1)
    engine.model.room = 100 * engine.token_bytes
    swap = BoundlessIntervention(torch.eye(32), torch.tensor([0.5], requires_grad=True))
    expected = evaluate(engine, ROWS, swap)  # which records
    with card(llama, 100):
        for indices, scores in engine.run(ROWS, swap):
            np.testing.assert_allclose(scores.detach(), expected[indices], **CLOSE)
        with torch.no_grad(), pytest.raises(torch.OutOfMemoryError):
            list(engine.run(ROWS, swap))


def test_a_model_that_never_fits_is_reported(llama, queries):
    model = replace(llama, tokens_per_batch=2)
    with card(model, 0), pytest.raises(InputError, match="even with the smallest batch"):
        score(model, queries[0])
