"""Planned memory against what autograd keeps, counted on the meta device at real widths."""

import numpy as np
import pytest
import torch
from oracles import open_engine

from pronounlab.engine.attention import CHUNKED
from pronounlab.engine.subspaces import BoundlessIntervention
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.catalogue import CATALOGUE, Shape
from pronounlab.models.families import FAMILIES
from pronounlab.models.memory import PassSize, backward_bytes
from pronounlab.models.shaped import build_network
from pronounlab.selftest.trials import FROM_SITE, draw_queries

SHAPES = {
    **{name: CATALOGUE[name] for name in CATALOGUE if name.endswith(("-8B-Instruct", "9b-it", "-7B-Instruct"))},
    "mistral": Shape(32, 4096, 14336, 32, 8, 128, 32768, "mistral"),
    "gemma3": Shape(34, 2560, 10240, 8, 4, 256, 262208, "gemma3_text", tied=True),
    "qwen3": Shape(36, 4096, 12288, 32, 8, 128, 151936, "qwen3"),
    "gpt2": Shape(48, 1600, 6400, 25, 25, 64, 50257, "gpt2", tied=True),
    "gpt_neox": Shape(32, 4096, 16384, 32, 32, 128, 50432, "gpt_neox"),
}
ROWS, BLOCKS = 64, 6  # all blocks but the last hold the same


def fused(query, key, value, mask=None, scale=None):
    """The kernel that a card chooses for a mask. The meta device would take the one that keeps its scores."""
    bias = mask.expand(*query.shape[:3], -1)
    return torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, bias, True, scale=scale)[0]


def count_held(network, work):
    held = {}

    def keep(tensor):
        held[tensor.untyped_storage()._cdata] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        work()
    weights = {parameter.untyped_storage()._cdata for parameter in network.parameters()}
    return sum(storage.nbytes() for address, storage in held.items() if address not in weights)


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SHAPES)
def test_a_training_pass_holds_what_was_planned(monkeypatch, name, dtype):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", fused)
    shape, family = SHAPES[name]._replace(layers=BLOCKS + 1), FAMILIES[SHAPES[name].family]
    network = build_network(shape, dtype, attn_implementation=CHUNKED[family.attention])
    model = LoadedModel(network, family, name, None, room=10**12, tokens_per_batch=4096, budget=10**12)
    engine = open_engine("fast", model, *(draw_queries(ROWS, seed, FROM_SITE) for seed in (0, 1)), 0)
    swap = BoundlessIntervention(
        torch.eye(shape.width, device="meta"), torch.ones(1, device="meta").requires_grad_(), 1
    )
    by_engine = engine.token_bytes * engine.row_tokens * ROWS
    by_request = backward_bytes(shape, dtype.itemsize, BLOCKS, PassSize.usual(ROWS * FROM_SITE))
    held = count_held(network, lambda: list(engine.run(np.arange(ROWS), swap))) - swap.rotation.nbytes
    assert [by_engine, by_request] == pytest.approx([held, held], rel=0.2)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("meta-llama/Llama-3.1-8B-Instruct", 8.03),
        ("meta-llama/Llama-3.1-70B-Instruct", 70.6),
        ("google/gemma-2-9b-it", 9.24),
        ("google/gemma-2-27b-it", 27.2),
        ("Qwen/Qwen2.5-7B", 7.62),
        ("Qwen/Qwen2.5-72B-Instruct", 72.7),
        ("allenai/OLMo-2-0425-1B-Instruct", 1.48),
        ("allenai/OLMo-2-1124-7B-Instruct", 7.3),
        ("allenai/OLMo-2-1124-13B-Instruct", 13.7),
        ("allenai/OLMo-2-0325-32B-Instruct", 32.2),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.135),
    ],
)
def test_a_catalogued_shape_has_the_models_published_size(name, billions):
    assert CATALOGUE[name].parameters == pytest.approx(billions * 1e9, rel=0.005)


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_counts_the_weights_that_transformers_builds(name):
    shape = SHAPES[name]._replace(layers=2)
    assert shape.parameters == pytest.approx(build_network(shape, torch.bfloat16).num_parameters(), rel=0.02)
