"""Define what DAS trains: a whole rotation with a boundary, or a basis of a given size.

Both learners give their intervention in three forms: `in_shared_pass` and `built_once` for a step of training,
and `frozen` for evaluation.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pronounlab.engine.recording import Intervention
from pronounlab.engine.rotations import Factored, Orthogonal, orthonormalise
from pronounlab.engine.subspaces import BoundlessIntervention, LowRankIntervention, interchange
from pronounlab.methods.settings import Das


class Boundless(nn.Module):
    """The parameters of Boundless DAS: a rotation R, [width, width], and a boundary b between 0 and 1.

    The intervention is h + ((h_source - h) R * m) R^T, where the mask m selects about the first b * width
    dimensions. Those are Eq. 1 and 2 of Trinley et al., and `engine.subspaces.interchange` computes them.
    """

    def __init__(self, start: Tensor, das: Das) -> None:
        super().__init__()
        width = len(start)
        self.rotation = Orthogonal(start, das.parametrisation)
        self.boundary = nn.Parameter(torch.tensor([das.boundary_start], device=start.device))
        self.boundary_weight = das.boundary_weight
        self.parameter_groups: list[dict[str, Any]] = [
            {"params": [self.rotation.lower], "lr": das.rotation_learning_rate},
            {"params": [self.boundary], "lr": das.boundary_learning_rate},
        ]
        #: The radians by which a step can turn a vector. Adam moves every entry by about its learning rate.
        self.turn_per_step = das.rotation_learning_rate * width**0.5

    @property
    def penalty(self) -> Tensor:
        """The loss's term for the size of the subspace, [1]."""
        return self.boundary_weight * self.boundary

    @contextmanager
    def built_once(self, temperature: float) -> Iterator[BoundlessIntervention]:
        """Build R once for all batches of a step. Its gradient gathers within the block, and then flows back."""
        matrix = self.rotation.matrix()
        detached = matrix.detach().requires_grad_()
        yield BoundlessIntervention(detached, self.boundary, temperature)
        matrix.backward(detached.grad)

    def in_shared_pass(self, temperature: float) -> Intervention:
        """Give the same intervention without building R, which is far cheaper. Only a Cayley rotation can do so."""
        return partial(interchange, Factored.of(self.rotation), self.boundary, temperature)

    @torch.no_grad()
    def frozen(self) -> BoundlessIntervention:
        """Copy the intervention as it is now, with the hard mask."""
        return BoundlessIntervention(self.rotation.matrix(), self.boundary.clone())

    def pack(self, tensor: Tensor) -> np.ndarray:
        """Copy a parameter or one of its moments. Of a matrix, only the entries below the diagonal are ever used."""
        array = tensor.detach().cpu().numpy()
        if array.ndim != 2:
            return array.copy()
        return np.asarray(array[self._below_diagonal()])

    def unpack(self, array: np.ndarray, parameter: Tensor) -> Tensor:
        """Undo `pack`, for an array that belongs to this parameter."""
        if parameter.ndim != 2:
            return torch.tensor(array)
        matrix = np.zeros(parameter.shape, array.dtype)
        matrix[self._below_diagonal()] = array
        return torch.from_numpy(matrix)

    def _below_diagonal(self) -> np.ndarray:
        return np.tri(len(self.rotation.start), k=-1, dtype=bool)


class LowRank(nn.Module):
    """The parameters of low-rank DAS: free vectors, [width, dimensions], which are orthonormalised into a basis Q.

    The intervention is h + (h_source - h) Q Q^T. It has no mask, and so ignores the temperature.
    """

    def __init__(self, start: Tensor, das: Das) -> None:
        super().__init__()
        width, dimensions = start.shape
        self.vectors = nn.Parameter(start.clone(memory_format=torch.contiguous_format))
        #: The radians by which a step can turn a vector. Adam moves every entry by about its learning rate.
        self.turn_per_step = das.basis_learning_rate
        learning_rate = self.turn_per_step / width**0.5
        self.parameter_groups: list[dict[str, Any]] = [{"params": [self.vectors], "lr": learning_rate}]
        #: This is not trained. It only fills the training curve's column.
        self.boundary = start.new_full([1], dimensions / width)

    @property
    def penalty(self) -> Tensor:
        """A size that is fixed adds zero to the loss, [1]."""
        return self.boundary.new_zeros(1, requires_grad=True)

    @contextmanager
    def built_once(self, temperature: float) -> Iterator[LowRankIntervention]:
        """Build Q once for all batches of a step. Its gradient gathers within the block, and then flows back."""
        basis = orthonormalise(self.vectors)
        detached = basis.detach().requires_grad_()
        yield LowRankIntervention(detached)
        basis.backward(detached.grad)

    def in_shared_pass(self, temperature: float) -> Intervention:
        """Give an intervention that builds Q at each call, so that every batch can be backpropagated alone."""

        def swap(base: Tensor, source: Tensor) -> Tensor:
            return LowRankIntervention(orthonormalise(self.vectors))(base, source)

        return swap

    @torch.no_grad()
    def frozen(self) -> LowRankIntervention:
        """Copy the intervention as it is now."""
        return LowRankIntervention(orthonormalise(self.vectors.double()).float())

    def pack(self, tensor: Tensor) -> np.ndarray:
        """Copy a parameter or one of its moments."""
        return tensor.detach().cpu().numpy().copy()

    def unpack(self, array: np.ndarray, parameter: Tensor) -> Tensor:
        """Undo `pack`."""
        return torch.tensor(array)
