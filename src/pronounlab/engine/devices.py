"""Getting indices to a GPU without waiting for it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """Indexing by the array itself would stop the host until the card has done all that it was given."""
    tensor = torch.as_tensor(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def take(tensor: Tensor, axis: int, indices: np.ndarray) -> Tensor:
    return tensor.index_select(axis, send(indices, tensor.device))


def in_order(parts: Sequence[Tensor], places: Sequence[np.ndarray], axis: int = 0) -> Tensor:
    """Join the results of some batches, each of which came with its rows' places in the whole."""
    return take(torch.cat(list(parts), axis), axis, np.concatenate(places).argsort())
