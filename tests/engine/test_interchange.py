import re
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import pyvene
import torch
from oracles import CLOSE, edited_scores, open_engine, some_pairs, some_queries
from pyvene.models.intervenable_modelcard import type_to_dimension_mapping, type_to_module_mapping
from transformers import LlamaForCausalLM

from pronounlab.engine.interchange import FastEngine, RecordedPairs, evaluate
from pronounlab.engine.loading import load_model
from pronounlab.engine.recording import recordings, take_source
from pronounlab.engine.subspaces import BoundlessIntervention, mask
from pronounlab.methods.das import backpropagate
from pronounlab.methods.patching import patch_vector


@pytest.fixture
def their_das(plain, monkeypatch):
    """pyvene as its tutorial uses it, with its own rotation and its own names."""
    for mapping in (type_to_module_mapping, type_to_dimension_mapping):
        monkeypatch.setitem(mapping, type(plain), mapping.get(type(plain), mapping[LlamaForCausalLM]))

    def build(layer):
        torch.manual_seed(1)
        representation = pyvene.RepresentationConfig(layer, "block_output")
        config = pyvene.IntervenableConfig([representation], pyvene.BoundlessRotatedSpaceIntervention)
        # pyvene removes every hook of its model, also those by which transformers gives other tests the attentions.
        intervenable = pyvene.IntervenableModel(config, deepcopy(plain))
        (intervention,) = intervenable.interventions.values()
        intervention.set_temperature(torch.tensor(3.0))
        intervention.intervention_boundaries.data.fill_(0.4)
        intervention.rotate_layer.parametrizations.weight.original.data.normal_(std=0.1)
        return intervenable, intervention

    return build


def random_swap(boundary=0.4, temperature=None):
    torch.manual_seed(2)
    rotation = torch.linalg.qr(torch.randn(32, 32)).Q.contiguous()
    return BoundlessIntervention(rotation.requires_grad_(), torch.tensor([boundary], requires_grad=True), temperature)


@pytest.mark.parametrize("engine", ["fast", "pyvene"])
@pytest.mark.parametrize(("site", "layer"), [("g", 0), ("g", 1), (None, 2), (None, 3)])
def test_logits_and_gradients_equal_pyvene(model, templates, prompts, their_das, engine, site, layer):
    bases, sources = some_pairs(model, templates, prompts["choice"], site)
    vocabulary = tuple((token,) for token in range(len(model.tokenizer)))
    bases = [base._replace(options=vocabulary) for base in bases]
    rows, labels = np.arange(len(bases)), np.array([5, 300, 17, 900, 41])

    intervenable, intervention = their_das(layer)
    logits = []
    for base, source in zip(bases, sources, strict=True):
        inputs = [{"input_ids": torch.tensor([query.context])} for query in (base, source)]
        _, output = intervenable(inputs[0], [inputs[1]], {"sources->base": ([[[source.site]]], [[[base.site]]])})
        logits.append(output.logits[0, -1])
    boundary = intervention.intervention_boundaries
    loss = torch.nn.functional.cross_entropy(torch.stack(logits), torch.tensor(labels)) + boundary.sum()
    parameters = [intervention.rotate_layer.parametrizations.weight.original, boundary]
    expected = torch.autograd.grad(loss, parameters)

    matrix = intervention.rotate_layer.weight
    swap = BoundlessIntervention(matrix.detach().requires_grad_(), boundary, 3.0)
    ours = open_engine(engine, replace(model, tokens_per_batch=200), bases, sources, layer)
    np.testing.assert_allclose(evaluate(ours, rows, swap), torch.stack(logits).log_softmax(-1).detach(), **CLOSE)
    (our_loss,) = backpropagate(ours.run(rows, swap), labels, 0 * rows, swap.boundary)
    assert our_loss == pytest.approx(loss.item(), abs=1e-4)
    matrix.backward(swap.rotation.grad)
    for parameter, gradient in zip(parameters, expected, strict=True):
        assert gradient.norm() > 1e-3
        assert (parameter.grad - gradient).norm() < 1e-4 * gradient.norm()


@pytest.mark.parametrize(
    ("engine", "batch_size", "budget"),
    [("fast", 1, 10**9), ("fast", 4096, 10**9), ("fast", 90, 60_000), ("fast", 90, 0), ("pyvene", 200, 0)],
)
def test_the_hard_mask_equals_a_projection_whatever_the_batch_and_budget(
    model, plain, templates, prompts, engine, batch_size, budget
):
    bases, sources = some_pairs(model, templates, prompts["cloze"], "g")
    swap, rows = random_swap(), np.array([4, 0, 3, 3, 1, 2])
    basis = swap.rotation.detach()[:, :13]  # 0.4 * 32 = 12.8
    projection = basis @ torch.diag(torch.tensor([0.5] + [1.0] * 12)) @ basis.T
    expected = [edited_scores(plain, bases[i], sources[i], 1, lambda h, s: h + (s - h) @ projection) for i in rows]
    ours = open_engine(engine, replace(model, tokens_per_batch=batch_size, budget=budget), bases, sources, 1)
    np.testing.assert_allclose(evaluate(ours, rows, swap), torch.stack(expected), **CLOSE)
    assert swap.dimensions == 13


def test_a_recording_survives_being_resumed(model, templates, prompts):
    engine, rows = open_engine("fast", model, *some_pairs(model, templates, prompts["cloze"], "g"), 1), np.arange(5)
    first = evaluate(engine, rows, random_swap())
    swap = random_swap(0.9, 1.0)
    backpropagate(engine.run(rows, swap), rows % 3, 0 * rows, swap.boundary)
    np.testing.assert_array_equal(evaluate(engine, rows, random_swap()), first)


@pytest.mark.parametrize("site", ["g", None])
@pytest.mark.parametrize("budget", [10**9, 80_000])
def test_whole_vector_patches_equal_a_plain_hook(model, plain, templates, prompts, site, budget):
    bases, sources = some_pairs(model, templates, prompts["cloze"], site)
    expected = [
        [edited_scores(plain, base, source, layer, lambda _, s: s) for base, source in zip(bases, sources, strict=True)]
        for layer in (0, 2, 3)
    ]
    patched = patch_vector(replace(model, budget=budget, tokens_per_batch=50), bases, sources, [0, 2, 3])
    np.testing.assert_allclose(patched, np.array(expected), **CLOSE)


def test_recordings_keep_to_their_budget(llama, templates, prompts):
    bases = some_queries(llama, templates, prompts["choice"], rows=30)
    stretches = []
    for stretch, recording in recordings(replace(llama, budget=200_000), bases, [1]):
        assert sum(tensor.nbytes for shelf in recording.caches for tensor in shelf.tensors.values()) <= 200_000
        stretches.append(stretch)
    assert len(stretches) > 2
    assert np.concatenate(stretches).tolist() == list(range(30))


def test_rows_that_are_recorded_again_are_noted_once_with_the_least_memory_that_keeps_them(
    llama, templates, prompts, capsys
):
    bases = some_queries(llama, templates, prompts["choice"], rows=30)

    def notes(megabytes):
        pairs = RecordedPairs(replace(llama, budget=megabytes * 10**6), bases, bases, [1], budget_fraction=0.1)
        for _ in range(2):
            evaluate(FastEngine(pairs, 1), np.arange(30), take_source)
        return re.findall(r"of 30 rows are recorded again.*`recording_mb` of (\d+)", capsys.readouterr().err)

    (needed,) = notes(2)
    assert notes(int(needed) - 1) == [needed]
    assert notes(int(needed)) == []


def test_in_bfloat16_the_rotation_and_its_gradient_stay_float32(folders, templates, prompts):
    model = load_model("llama", folders / "llama", "bfloat16", "cpu")
    swap, rows = random_swap(temperature=1.0), np.arange(5)
    engine = open_engine("fast", model, *some_pairs(model, templates, prompts["cloze"], "g"), 1)
    backpropagate(engine.run(rows, swap), rows % 3, 0 * rows, swap.boundary)
    assert swap.rotation.grad.dtype == torch.float32
    assert swap.rotation.grad.norm() > 0
    assert swap(torch.ones(1, 32).bfloat16(), torch.zeros(1, 32).bfloat16()).dtype == torch.float32


@pytest.mark.parametrize(("boundary", "dimensions"), [(0.5, 2048), (-0.2, 5), (1.3, 4096)])
def test_the_hard_mask_is_the_cold_limit_at_a_real_width(boundary, dimensions):
    swap = BoundlessIntervention(torch.empty(4096, 0), torch.tensor([boundary]))
    assert mask(4096, swap.boundary, None).tolist() == [0.5] + [1] * (dimensions - 1) + [0] * (4096 - dimensions)
    assert (swap.dimensions, swap.collapsed) == (dimensions, boundary < 0)
