"""Working with a GPU: sending it indices without waiting, and using smaller batches when its memory runs out."""

import gc
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import note


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device, while the host goes on.

    Indexing a tensor by the array itself would stop the host until the card has done all that it
    was given.
    """
    tensor = torch.as_tensor(array)
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


def take(tensor: Tensor, axis: int, indices: np.ndarray) -> Tensor:
    """Select along one axis, as `numpy.take` does, without waiting for the tensor's device."""
    return tensor.index_select(axis, send(indices, tensor.device))


def in_order(parts: Sequence[Tensor], places: Sequence[np.ndarray], axis: int = 0) -> Tensor:
    """Join the results of some batches, each of which came with its rows' places in the whole.

    The parts [c, a] and [b], with the places [2, 0] and [1], give [a, b, c].
    """
    joined = torch.cat(list(parts), axis)
    order = np.concatenate(places).argsort()
    return take(joined, axis, order)


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def until_it_fits(model: LoadedModel, attempt: Callable[[], Result]) -> Result:
    """Call `attempt`, and halve the model's batch size and memory budget whenever memory runs out.

    `attempt` must start afresh each time. The model keeps the batch size and budget that worked.
    """
    while True:
        try:
            return attempt()
        except torch.OutOfMemoryError:
            pass  # the failed attempt's tensors are freed only once its exception is gone
        if model.tokens_per_batch == 1:
            raise InputError(f"{model.name} runs out of memory even with the smallest batch. Give it more GPUs.")
        model.tokens_per_batch //= 2
        model.budget //= 2
        note(f"  Out of memory. Going on with {model.tokens_per_batch} tokens in a batch.")
        gc.collect()
        torch.cuda.empty_cache()


def retry_on_out_of_memory(
    function: Callable[Concatenate[LoadedModel, Arguments], Result],
) -> Callable[Concatenate[LoadedModel, Arguments], Result]:
    """Make a function of a model start again with smaller batches when memory runs out."""

    @wraps(function)
    def retrying(model: LoadedModel, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return until_it_fits(model, lambda: function(model, *arguments, **keywords))

    return retrying
