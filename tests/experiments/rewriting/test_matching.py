import numpy as np
import pandas as pd

from pronounlab.experiments.rewriting.matching import match_neurons


def test_a_matched_mask_has_other_neurons_of_the_same_layers_and_nearly_the_same_means():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(3, 2000))
    neurons = pd.DataFrame(
        {"gender": ["feminine", "neutral"] * 15, "layer": 1, "neuron": means[1].argsort()[1500:1800:10]}
    )
    first, second = (match_neurons(neurons, means, rng) for _ in range(2))
    assert first[["gender", "layer"]].equals(neurons[["gender", "layer"]])
    assert len({*first.neuron, *neurons.neuron}) == 60
    assert np.abs(means[1, first.neuron] - means[1, neurons.neuron]).max() < 0.05
    assert np.mean(first.neuron == second.neuron) < 0.5
