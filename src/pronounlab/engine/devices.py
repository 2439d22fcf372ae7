"""Getting indices to a GPU without waiting for it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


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
