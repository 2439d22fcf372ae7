"""Keep-only masks (section 3.3)."""

from contextlib import AbstractContextManager

import numpy as np
import pandas as pd

from pronounlab.engine.generation import scaled_neurons
from pronounlab.errors import InputError
from pronounlab.models.adapter import ModelAdapter
from pronounlab.tasks.gender.labels import GENDERS, labels_of

#: As the kept label: no mask.
ALL = "all"


def keep_only(model: ModelAdapter, neurons: pd.DataFrame, keep: str, gain: float = 1) -> AbstractContextManager[None]:
    return scaled_neurons(model, mask_factors(model, neurons, keep, gain))


def mask_factors(model: ModelAdapter, neurons: pd.DataFrame, keep: str, gain: float) -> np.ndarray:
    """[layers, neurons] factors: 0 for the other labels' neurons, unless they are the kept label's too."""
    factors, places = np.ones((model.layers, model.neurons), np.float32), locate_neurons(model, neurons)
    if keep != ALL:
        factors[tuple(places.T)] = 0
        factors[tuple(places[neurons.gender == keep].T)] = gain
    return factors


def locate_neurons(model: ModelAdapter, neurons: pd.DataFrame) -> np.ndarray:
    """[neurons, (layer, neuron)]."""
    if lacking := {"layer", "neuron"} - set(neurons):
        raise InputError(f"The table of neurons has no column {min(lacking)!r}. Give it `layer` and `neuron`.")
    places = neurons[["layer", "neuron"]].to_numpy(int)
    if ((places < 0) | (places >= (model.layers, model.neurons))).any():
        raise InputError(
            f"The neuron set does not fit a model with {model.layers} layers of {model.neurons} neurons. "
            "Use the model that it was selected on."
        )
    return np.asarray(places)


def check_label(neurons: pd.DataFrame, keep: str) -> None:
    """A gender may have no neuron of its own."""
    labels = labels_of(neurons.gender)
    labels = list(GENDERS) if set(labels) <= set(GENDERS) else labels
    if keep not in (ALL, *labels):
        raise InputError(f"There is no label {keep!r}. Use one of: {', '.join(labels)}.")


def without(model: ModelAdapter, neurons: pd.DataFrame, label: str) -> AbstractContextManager[None]:
    """The converse of keeping: only this label's neurons are zero."""
    return keep_only(model, neurons[neurons.gender == label], label, gain=0)
