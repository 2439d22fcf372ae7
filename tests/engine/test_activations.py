from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import block, mlp_output, seen_by

from pronounlab.engine import activations

SENTENCES = ["He ran off.", "He ran home in the rain, twice.", "She ran off.", "They ran.", "He ran off.", "Hm"]
LABELS = np.array([0, 0, 1, 2, 2, 1])


@pytest.mark.parametrize(("batch_size", "per_tree"), [(4096, 100), (3, 100), (7, 2)])
@pytest.mark.usefixtures("dense")
def test_sums_equal_those_over_each_sentence_alone(model, plain, monkeypatch, batch_size, per_tree):
    monkeypatch.setattr(activations, "SENTENCES_PER_TREE", per_tree)
    sums = activations.sum_activations(replace(model, tokens_per_batch=batch_size), SENTENCES, LABELS)
    for label in range(3):
        sequences = [model.tokenizer.encode(s) for s, own in zip(SENTENCES, LABELS, strict=True) if own == label]
        bos = int(sequences[0][0] == model.tokenizer.bos_token_id)
        for layer in range(4):
            x = torch.cat([seen_by(mlp_output(plain, layer), plain, tokens, "input")[bos:] for tokens in sequences])
            assert sums["count"][label] == len(x)
            np.testing.assert_allclose(sums["sum"][label, layer], x.sum(0), atol=1e-4, rtol=1e-5)
            np.testing.assert_allclose(sums["squares"][label, layer], x.square().sum(0), atol=1e-4, rtol=1e-5)
            assert ((x > 1e-5).sum(0).numpy() <= sums["positive"][label, layer]).all()
            assert ((x > -1e-5).sum(0).numpy() >= sums["positive"][label, layer]).all()
            mlp = block(plain, layer).mlp
            act = next(getattr(mlp, name) for name in ("act", "act_fn", "activation_fn") if hasattr(mlp, name))
            gates = torch.cat([seen_by(act, plain, tokens, "input")[bos:] for tokens in sequences])
            assert ((gates > 1e-5).sum(0).numpy() <= sums["gate_positive"][label, layer]).all()
            assert ((gates > -1e-5).sum(0).numpy() >= sums["gate_positive"][label, layer]).all()


def test_a_neuron_is_the_product_and_not_the_gate(llama):
    mlp, tokens = block(llama.network, 1).mlp, llama.tokenizer.encode(SENTENCES[1])
    gate, up = (seen_by(module, llama.network, tokens, "output")[1:] for module in (mlp.gate_proj, mlp.up_proj))
    sums = activations.sum_activations(llama, SENTENCES[1:2], np.array([0]))
    np.testing.assert_allclose(sums["sum"][0, 1], (torch.nn.functional.silu(gate) * up).sum(0), atol=1e-4)


def test_sums_hold_their_precision_over_ten_million_tokens():
    """A running float32 sum would lose this variance, which is a ten-thousandth of the mean's square."""
    x = (30 + 0.3 * np.random.default_rng(0).standard_normal((10_000_000, 1))).astype(np.float32)
    sums = activations.TokenSums()
    for batch in torch.tensor(x).split(1000):
        sums.add_neurons(0, torch.ones(1, 1000), batch[None])
    mean, squares, rate = (sums.arrays()[name].item() / len(x) for name in ("sum", "squares", "positive"))
    assert mean == pytest.approx(x.mean(dtype=float), rel=1e-7)
    assert squares - mean**2 == pytest.approx(x.var(dtype=float), rel=1e-3)
    assert rate == 1


@pytest.mark.parametrize(("batch_size", "per_tree"), [(4096, 100), (3, 100), (7, 1)])
@pytest.mark.usefixtures("dense")
def test_sums_over_sentences_equal_those_of_each_sentences_own_mean(model, plain, monkeypatch, batch_size, per_tree):
    monkeypatch.setattr(activations, "SENTENCES_PER_TREE", per_tree)
    design = activations.Design(np.array([1, 0, 1, 1, 0, 0]), np.array([[0, 2, 3]]))
    sums = activations.sum_activations(replace(model, tokens_per_batch=batch_size), SENTENCES, LABELS, design)
    sequences = list(map(model.tokenizer.encode, SENTENCES))
    bos = int(sequences[0][0] == model.tokenizer.bos_token_id)
    means = np.stack([seen_by(mlp_output(plain, 2), plain, tokens, "input")[bos:].mean(0) for tokens in sequences])
    np.testing.assert_allclose(sums["sentence_sum"][LABELS, design.blocks, 2], means, atol=1e-5)
    np.testing.assert_allclose(sums["sentence_squares"][LABELS, design.blocks, 2], means**2, atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(sums["contrast_sum"][1, 1, 2], means[2] - (means[0] + means[3]) / 2, atol=1e-5)
    np.testing.assert_allclose(sums["contrast_squares"], sums["contrast_sum"] ** 2, atol=1e-4, rtol=1e-5)
    assert (sums["sentence_count"].tolist(), sums["contrast_count"].tolist()) == ([[1, 1]] * 3, [[0, 1]] * 3)
