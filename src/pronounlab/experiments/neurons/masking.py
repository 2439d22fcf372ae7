"""Keep-only masks (section 3.3)."""

from contextlib import AbstractContextManager

import numpy as np
import pandas as pd

from pronounlab.engine.generation import scaled_neurons
from pronounlab.errors import InputError
from pronounlab.models.adapter import ModelAdapter
from pronounlab.tasks.gender.labels import GENDERS

#: As the kept label: no mask.
ALL = "all"


def keep_only(model: ModelAdapter, neurons: pd.DataFrame, keep: str, gain: float = 1) -> AbstractContextManager[None]:
    return scaled_neurons(model, mask_factors(model, neurons, keep, gain))


def mask_factors(model: ModelAdapter, neurons: pd.DataFrame, keep: str, gain: float) -> np.ndarray:
    """[layers, neurons] factors: 0 for the other labels' neurons, unless they are the kept label's too."""
    if unknown := ({keep} - {ALL} | set(neurons.gender)) - set(GENDERS):
        raise InputError(f"There is no label {unknown.pop()!r}. Use one of: {', '.join(GENDERS)}.")
    factors = np.ones((model.layers, model.neurons), np.float32)
    places = neurons[["layer", "neuron"]].to_numpy(int)
    if ((places < 0) | (places >= factors.shape)).any():
        raise InputError(
            f"The neuron set does not fit a model with {model.layers} layers of {model.neurons} neurons. "
            "Use the model that it was selected on."
        )
    if keep != ALL:
        factors[tuple(places.T)] = 0
        factors[tuple(places[neurons.gender == keep].T)] = gain
    return factors


def without(model: ModelAdapter, neurons: pd.DataFrame, label: str) -> AbstractContextManager[None]:
    """The converse of keeping: only this label's neurons are zero."""
    return keep_only(model, neurons[neurons.gender == label], label, gain=0)
