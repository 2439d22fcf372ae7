"""What DAS trains: a whole rotation with a boundary, or a basis of a given size."""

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
    def __init__(self, start: Tensor, das: Das) -> None:
        super().__init__()
        self.rotation, self.weight = Orthogonal(start, das.parametrisation), das.boundary_weight
        self.boundary = nn.Parameter(torch.tensor([das.boundary_start], device=start.device))
        self.groups: list[dict[str, Any]] = [
            {"params": [self.rotation.lower], "lr": das.rotation_learning_rate},
            {"params": [self.boundary], "lr": das.boundary_learning_rate},
        ]
        #: Radians that a step can turn a vector by. Adam moves every entry by about its rate.
        self.turn = das.rotation_learning_rate * len(start) ** 0.5

    @property
    def penalty(self) -> Tensor:
        return self.weight * self.boundary

    @contextmanager
    def built(self, temperature: float) -> Iterator[BoundlessIntervention]:
        """Its matrix is built once. The gradient gathers over the batches, and then flows back."""
        matrix = self.rotation.matrix()
        yield BoundlessIntervention(gathered := matrix.detach().requires_grad_(), self.boundary, temperature)
        matrix.backward(gathered.grad)

    def shared(self, temperature: float) -> Intervention:
        """The same as `built` for a Cayley rotation, and far cheaper."""
        return partial(interchange, Factored.of(self.rotation), self.boundary, temperature)

    @torch.no_grad()
    def frozen(self) -> BoundlessIntervention:
        return BoundlessIntervention(self.rotation.matrix(), self.boundary.clone())

    def pack(self, tensor: Tensor) -> np.ndarray:
        """Copy a parameter or one of its moments. Of a matrix, only the entries below the diagonal are ever used."""
        array = tensor.detach().cpu().numpy()
        return array[self._below_diagonal()] if array.ndim == 2 else array.copy()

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
    def __init__(self, start: Tensor, das: Das) -> None:
        super().__init__()
        self.vectors, self.turn = (
            nn.Parameter(start.clone(memory_format=torch.contiguous_format)),
            das.basis_learning_rate,
        )
        self.groups: list[dict[str, Any]] = [{"params": [self.vectors], "lr": self.turn / len(start) ** 0.5}]
        self.boundary = start.new_full([1], start.shape[1] / len(start))

    @property
    def penalty(self) -> Tensor:
        return self.boundary.new_zeros(1, requires_grad=True)

    @contextmanager
    def built(self, _: float) -> Iterator[LowRankIntervention]:
        basis = orthonormalise(self.vectors)
        yield LowRankIntervention(gathered := basis.detach().requires_grad_())
        basis.backward(gathered.grad)

    def shared(self, _: float) -> Intervention:
        return lambda base, source: LowRankIntervention(orthonormalise(self.vectors))(base, source)

    @torch.no_grad()
    def frozen(self) -> LowRankIntervention:
        return LowRankIntervention(orthonormalise(self.vectors.double()).float())

    def pack(self, tensor: Tensor) -> np.ndarray:
        """Copy a parameter or one of its moments."""
        return tensor.detach().cpu().numpy().copy()

    def unpack(self, array: np.ndarray, parameter: Tensor) -> Tensor:
        """Undo `pack`."""
        return torch.tensor(array)
