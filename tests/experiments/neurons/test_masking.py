import numpy as np
import pandas as pd
import pytest
import torch
from oracles import CLOSE, handles, mlp_output

import pronounlab
from pronounlab.experiments.neurons.masking import mask_factors

NEURONS = pd.DataFrame(
    {"gender": ["masculine", "feminine", "neutral", "neutral"], "layer": [0, 1, 2, 1], "neuron": [5, 6, 7, 6]}
)


def test_keep_only_zeroes_the_other_labels_and_spares_its_own(llama):
    factors = mask_factors(llama, NEURONS, "feminine", 2.0)
    changed = {tuple(index): factors[tuple(index)] for index in np.argwhere(factors != 1)}
    assert changed == {(0, 5): 0, (2, 7): 0, (1, 6): 2}


@pytest.mark.usefixtures("dense")
def test_a_plain_transformers_model_is_masked_within_the_block_alone(plain):
    tokens = torch.arange(10, 30)[None]
    before = plain(tokens).logits
    hooks = [
        mlp_output(plain, layer).register_forward_pre_hook(lambda _, x, at=at: x[0].index_fill(-1, torch.tensor(at), 0))
        for layer, at in [(0, 5), (2, 7)]
    ]
    with handles(*hooks):
        expected = plain(tokens).logits
    with pytest.raises(ZeroDivisionError), pronounlab.mask_neurons(plain, NEURONS, keep="feminine"):
        masked = plain(tokens).logits
        raise ZeroDivisionError
    np.testing.assert_allclose(masked, expected, **CLOSE)
    assert (masked - before).abs().max() > 0.01
    assert torch.equal(plain(tokens).logits, before)


@pytest.mark.parametrize(
    ("neurons", "keep", "message"),
    [
        (NEURONS, "female", "no label 'female'"),
        (NEURONS.assign(neuron=96), "neutral", "does not fit a model with 4 layers of 96"),
        (NEURONS.assign(layer=-1), "neutral", "does not fit"),
        (NEURONS.assign(gender="male"), "neutral", "no label 'neutral'. Use one of: male"),
    ],
)
def test_a_mask_that_cannot_be_meant_is_refused(llama, neurons, keep, message):
    with pytest.raises(pronounlab.InputError, match=message), pronounlab.mask_neurons(llama.network, neurons, keep):
        pass
