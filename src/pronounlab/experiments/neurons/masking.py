"""Masks that set some labels' neurons to zero while the model runs (You et al., section 3.3).

`neurons` is a table with a row for each selected neuron: its `gender` (the label), `layer` and `neuron`.
"""

from contextlib import AbstractContextManager

import numpy as np
import pandas as pd

from pronounlab.engine.generation import scaled_neurons
from pronounlab.errors import InputError
from pronounlab.models.adapter import ModelAdapter
from pronounlab.tasks.gender.labels import GENDERS, labels_of

#: In place of the label to keep, this keeps them all: nothing is masked.
ALL = "all"


def keep_only(model: ModelAdapter, neurons: pd.DataFrame, keep: str, gain: float = 1) -> AbstractContextManager[None]:
    """Within the context, zero the neurons of all labels but `keep`, and multiply that label's by `gain`."""
    return scaled_neurons(model, mask_factors(model, neurons, keep, gain))


def without(model: ModelAdapter, neurons: pd.DataFrame, label: str) -> AbstractContextManager[None]:
    """Within the context, zero this label's neurons and no others. It is the converse of `keep_only`."""
    return keep_only(model, neurons[neurons.gender == label], label, gain=0)


def mask_factors(model: ModelAdapter, neurons: pd.DataFrame, keep: str, gain: float) -> np.ndarray:
    """Return the factor on each activation of the model, [layers, neurons].

    It is `gain` for the kept label's neurons, even those that another label has too, 0 for the other labels'
    neurons, and 1 for those that no label has.
    """
    factors = np.ones((model.layers, model.neurons), np.float32)
    layers, indices = locate_neurons(model, neurons).T
    if keep != ALL:
        is_kept = neurons.gender == keep
        factors[layers, indices] = 0
        factors[layers[is_kept], indices[is_kept]] = gain
    return factors


def locate_neurons(model: ModelAdapter, neurons: pd.DataFrame) -> np.ndarray:
    """Return each row's layer and neuron, [rows, 2], after checking that the model has them."""
    for column in ("layer", "neuron"):
        if column not in neurons:
            raise InputError(f"The table of neurons has no column {column!r}. Give it `layer` and `neuron`.")
    places = neurons[["layer", "neuron"]].to_numpy(int)
    outside_model = (places < 0) | (places >= (model.layers, model.neurons))
    if outside_model.any():
        raise InputError(
            f"The neuron set does not fit a model with {model.layers} layers of {model.neurons} neurons. "
            "Use the model that it was selected on."
        )
    return np.asarray(places)


def check_label(neurons: pd.DataFrame, keep: str) -> None:
    """Raise an InputError unless `keep` is a label of this set of neurons, or ALL."""
    labels = labels_of(neurons.gender)
    if set(labels) <= set(GENDERS):
        labels = list(GENDERS)  # a gender for which no neuron was selected can still be kept
    if keep not in (ALL, *labels):
        raise InputError(f"There is no label {keep!r}. Use one of: {', '.join(labels)}.")
