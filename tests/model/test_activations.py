from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import block, mlp_output, seen_by

from pronounlab.model import activations

SENTENCES = ["He ran off.", "He ran home in the rain, twice.", "She ran off.", "They ran.", "He ran off.", "Hm"]
LABELS = np.array([0, 0, 1, 2, 2, 1])


@pytest.mark.parametrize(("batch_size", "per_tree"), [(4096, 100), (3, 100), (7, 2)])
def test_sums_equal_those_over_each_sentence_alone(model, plain, monkeypatch, batch_size, per_tree):
    monkeypatch.setattr(activations, "SENTENCES_PER_TREE", per_tree)
    sums = activations.sum_activations(replace(model, batch_size=batch_size), SENTENCES, LABELS)
    for label in range(3):
        sequences = [model.tokenizer.encode(s) for s, own in zip(SENTENCES, LABELS, strict=True) if own == label]
        bos = int(sequences[0][0] == model.tokenizer.bos_token_id)
        for layer in range(4):
            x = torch.cat([seen_by(mlp_output(plain, layer), plain, tokens, "input")[bos:] for tokens in sequences])
            assert sums["count"][label] == len(x)
            np.testing.assert_allclose(sums["sum"][label, layer], x.sum(0), atol=1e-4)
            np.testing.assert_allclose(sums["squares"][label, layer], x.square().sum(0), atol=1e-4, rtol=1e-5)
            assert ((x > 1e-5).sum(0).numpy() <= sums["positive"][label, layer]).all()
            assert ((x > -1e-5).sum(0).numpy() >= sums["positive"][label, layer]).all()


def test_a_neuron_is_the_product_and_not_the_gate(llama):
    mlp, tokens = block(llama.network, 1).mlp, llama.tokenizer.encode(SENTENCES[1])
    gate, up = (seen_by(module, llama.network, tokens, "output")[1:] for module in (mlp.gate_proj, mlp.up_proj))
    sums = activations.sum_activations(llama, SENTENCES[1:2], np.array([0]))
    np.testing.assert_allclose(sums["sum"][0, 1], (torch.nn.functional.silu(gate) * up).sum(0), atol=1e-4)
