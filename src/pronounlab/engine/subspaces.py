"""The interchange of a subspace of the residual stream, given by a rotation and a boundary or by a basis.

The equations' numbers are those of Trinley et al. Here h is the base's vector, h_source is the
source's, and h' replaces h. Vectors are rows, so the columns of the rotation R are the rotated
dimensions' directions, and R is the transpose of the paper's. The boundary is the fraction of those
dimensions that is swapped.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.rotations import Factored

#: The boundary is clamped to lie between this and 1.
SMALLEST_BOUNDARY = 0.001


def interchange(
    rotation: Tensor | Factored, boundary: Tensor, temperature: float | None, base: Tensor, source: Tensor
) -> Tensor:
    """Give the base the source's values in the first rotated dimensions (Eq. 1).

        h' = h + ((h_source - h) R * M) R^T

    `base` and `source` are [rows, width], and M is the mask of Eq. 2, which multiplies elementwise.
    R is an orthogonal [width, width] matrix, or a `Factored` one, which gives the same products
    without being built. The result has the boundary's precision and device.
    """
    base = base.to(boundary)
    source = source.to(boundary)
    rotated_difference = (source - base) @ rotation
    swapped_difference = rotated_difference * mask(len(rotation), boundary, temperature)
    return base + swapped_difference @ rotation.T


def mask(width: int, boundary: Tensor, temperature: float | None) -> Tensor:
    """Return [width]: how much of each rotated dimension i is swapped (Eq. 2).

        M_i = sigmoid(i / temperature) * sigmoid((boundary * width - i) / temperature)

    That is the paper's mask with c_j = 0, c_(j+1) = boundary * width and beta = temperature, for
    i = 0, ..., width - 1. The boundary is first clamped to lie between SMALLEST_BOUNDARY and 1.

    With no temperature it is the hard mask: 1 below boundary * width, and 0 from there on. The
    exception is M_0 = 1/2, since sigmoid(0) is that at any temperature.
    """
    index = torch.arange(width, dtype=torch.float32, device=boundary.device)
    edge = boundary.clamp(SMALLEST_BOUNDARY, 1) * width
    if temperature is None:
        lower_side = torch.where(index == 0, 0.5, 1.0)
        return torch.where(index < edge, lower_side, 0.0)
    return torch.sigmoid(index / temperature) * torch.sigmoid((edge - index) / temperature)


@dataclass(frozen=True, eq=False)
class BoundlessIntervention:
    """The intervention of Boundless DAS (Eq. 1 and 2), always in float32."""

    rotation: Tensor  # R, [width, width]
    boundary: Tensor  # [1]: the fraction of the dimensions that is swapped
    temperature: float | None = None  # None means the hard mask

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays to store: R and the boundary. What is restored from them has the hard mask.

        R is stored as a matrix, since the parameters that were trained give it only together with
        the rotation that training started from.
        """
        return {"rotation": self.rotation.cpu().numpy(), "boundary": self.boundary.cpu().numpy()}

    @property
    def dimensions(self) -> int:
        """The number of dimensions that the hard mask swaps, counting dimension 0, which is half swapped."""
        edge = self.boundary.detach().clamp(SMALLEST_BOUNDARY, 1) * len(self.rotation)
        return math.ceil(float(edge))

    @property
    def basis(self) -> Tensor:
        """The directions that the hard mask swaps, [width, dimensions]."""
        return self.rotation[:, : self.dimensions]

    @property
    def collapsed(self) -> bool:
        """Whether the boundary is at its floor, where the model gives it no gradient to come back by."""
        return bool(self.boundary <= SMALLEST_BOUNDARY)

    def __call__(self, base: Tensor, source: Tensor) -> Tensor:
        return interchange(self.rotation, self.boundary, self.temperature, base, source)


@dataclass(frozen=True, eq=False)
class LowRankIntervention:
    """Swaps the subspace of a basis Q, always in float32: h' = h + (h_source - h) Q Q^T."""

    basis: Tensor  # Q, [width, dimensions], with orthonormal columns

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"basis": self.basis.cpu().numpy()}

    @property
    def dimensions(self) -> int:
        return self.basis.shape[1]

    def __call__(self, base: Tensor, source: Tensor) -> Tensor:
        base = base.to(self.basis)
        source = source.to(self.basis)
        return base + (source - base) @ self.basis @ self.basis.T


SubspaceIntervention = BoundlessIntervention | LowRankIntervention


def to_prefixed_arrays(swap: SubspaceIntervention | None, prefix: str) -> dict[str, np.ndarray]:
    """Return the intervention's arrays with a prefix to their names, so that one file holds several."""
    if swap is None:
        return {}
    return {prefix + name: array for name, array in swap.to_arrays().items()}


def from_arrays(
    arrays: Mapping[str, np.ndarray], device: torch.device, prefix: str = ""
) -> SubspaceIntervention | None:
    """Restore the intervention that is stored under this prefix, or return None if there is none."""

    def load(name: str) -> Tensor:
        return torch.tensor(arrays[prefix + name], device=device)

    if f"{prefix}basis" in arrays:
        return LowRankIntervention(load("basis"))
    if f"{prefix}rotation" in arrays:
        return BoundlessIntervention(load("rotation"), load("boundary"))
    return None
