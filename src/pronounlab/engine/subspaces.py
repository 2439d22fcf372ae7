"""The interchange of a subspace of the residual stream, given by a rotation and a boundary or by a basis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.rotations import Factored

SMALLEST_BOUNDARY = 0.001


@dataclass(frozen=True, eq=False)
class BoundlessIntervention:
    """Boundless DAS (Trinley et al., Eq. 1 and 2), always in float32. No temperature means the hard mask."""

    rotation: Tensor  # R, [width, width]
    boundary: Tensor  # b, [1]: the share of the dimensions that is swapped
    temperature: float | None = None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The matrix itself: the trained tensor alone would restore another rotation."""
        return {"rotation": self.rotation.cpu().numpy(), "boundary": self.boundary.cpu().numpy()}

    @property
    def dimensions(self) -> int:
        return math.ceil(float(self.boundary.detach().clamp(SMALLEST_BOUNDARY, 1) * len(self.rotation)))

    @property
    def basis(self) -> Tensor:
        return self.rotation[:, : self.dimensions]

    @property
    def collapsed(self) -> bool:
        """At the clamp, the boundary gets no gradient from the model and cannot come back."""
        return bool(self.boundary <= SMALLEST_BOUNDARY)

    def __call__(self, base: Tensor, source: Tensor) -> Tensor:
        return interchange(self.rotation, self.boundary, self.temperature, base, source)


@dataclass(frozen=True, eq=False)
class LowRankIntervention:
    """h' = h + (h_source - h) Q Q^T, always in float32."""

    basis: Tensor  # Q, [width, dimensions], with orthonormal columns

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"basis": self.basis.cpu().numpy()}

    @property
    def dimensions(self) -> int:
        return self.basis.shape[1]

    def __call__(self, base: Tensor, source: Tensor) -> Tensor:
        base, source = base.to(self.basis), source.to(self.basis)
        return base + (source - base) @ self.basis @ self.basis.T


SubspaceIntervention = BoundlessIntervention | LowRankIntervention


def from_arrays(
    arrays: Mapping[str, np.ndarray], device: torch.device, prefix: str = ""
) -> SubspaceIntervention | None:
    """What `to_arrays` gave, if it stands under this prefix."""

    def load(name: str) -> Tensor:
        return torch.tensor(arrays[prefix + name], device=device)

    if f"{prefix}basis" in arrays:
        return LowRankIntervention(load("basis"))
    return BoundlessIntervention(load("rotation"), load("boundary")) if f"{prefix}rotation" in arrays else None


def prefixed(swap: SubspaceIntervention | None, prefix: str) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in swap.to_arrays().items()} if swap else {}


def interchange(
    rotation: Tensor | Factored, boundary: Tensor, temperature: float | None, base: Tensor, source: Tensor
) -> Tensor:
    """Eq. 1 and 2, on [rows, width] vectors."""
    base, source = base.to(boundary), source.to(boundary)
    return base + ((source - base) @ rotation * mask(len(rotation), boundary, temperature)) @ rotation.T


def mask(width: int, boundary: Tensor, temperature: float | None) -> Tensor:
    index = torch.arange(width, dtype=torch.float32, device=boundary.device)
    edge = boundary.clamp(SMALLEST_BOUNDARY, 1) * width
    if temperature is None:
        return (index < edge) * torch.where(index == 0, 0.5, 1.0)
    return torch.sigmoid(index / temperature) * torch.sigmoid((edge - index) / temperature)
