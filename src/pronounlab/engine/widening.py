"""Computing in float32 with a model whose weights are narrower."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel


def is_narrow(model: LoadedModel) -> bool:
    """Say whether the model's weights have fewer bits than float32."""
    return bool(model.network.dtype.itemsize < torch.float32.itemsize)


def in_float32(model: LoadedModel) -> LoadedModel:
    """Give a float32 copy of a narrower model, which stays as it is. Any other model is given back itself."""
    if not is_narrow(model):
        return model
    # As the memo of `deepcopy`, this says what takes each tensor's place in the copy.
    widened: dict[int, Any] = {}
    try:
        for weight in model.network.parameters():
            widened[id(weight)] = nn.Parameter(weight.detach().float(), requires_grad=False)
        for buffer in model.network.buffers():
            widened[id(buffer)] = buffer.float() if buffer.is_floating_point() else buffer
    except torch.OutOfMemoryError:
        widened.clear()
        raise InputError(
            f"This needs {model.name} in float32, and a copy does not fit beside its narrower weights. "
            "Load it in float32 in the first place."
        ) from None
    return replace(model, network=deepcopy(model.network, widened))


def rounds_to(wide: LoadedModel, narrow: LoadedModel) -> bool:
    """Say whether the weights that both models have are the same, but for rounding."""
    wide_weights = dict(wide.network.named_parameters())
    return all(
        torch.equal(wide_weights[name].to(weight), weight)
        for name, weight in narrow.network.named_parameters()
        if name in wide_weights
    )
