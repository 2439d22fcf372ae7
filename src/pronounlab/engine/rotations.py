"""Orthogonal matrices that stay so as they train.

A rotation is R = S f(A). The start S is a fixed orthogonal matrix. A = L - L^T is skew-symmetric,
and its strictly lower triangle L is what is trained, from zero. f maps A to an orthogonal matrix:

    matrix_exp    f(A) = exp(A), as in pyvene
    cayley        f(A) = 2 M^-1 - I, with M = I - A / 2, which agrees with exp(A) to second order
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn


def random_rotation(width: int, seed: int, device: torch.device | str = "cpu", columns: int | None = None) -> Tensor:
    """Draw uniformly among the orthogonal [width, width] matrices, or among their first `columns`.

    But for rounding, a seed gives the same matrix on every device.
    """
    generator = torch.Generator().manual_seed(seed)
    gaussian = torch.randn(width, columns or width, generator=generator)
    orthogonal, triangular = torch.linalg.qr(gaussian.to(device))
    signs = triangular.diagonal().sign()  # the factorisation's own choice of signs is not uniform
    return torch.as_tensor(orthogonal * signs).contiguous()


def orthonormalise(vectors: Tensor) -> Tensor:
    """Return what Gram-Schmidt makes of the columns of V: that is V U^-1, where U^T U = V^T V.

    This factorisation is differentiable, and never waits for a GPU.
    """
    upper, _ = torch.linalg.cholesky_ex(vectors.T @ vectors, upper=True)
    return torch.as_tensor(torch.linalg.solve_triangular(upper, vectors, upper=True, left=False))


def complete(basis: Tensor) -> Tensor:
    """Return an orthogonal [width, width] matrix whose first columns are the orthonormal `basis`."""
    dimensions = basis.shape[1]
    other_columns = torch.linalg.qr(basis, mode="complete").Q[:, dimensions:]
    return torch.cat([basis, other_columns], dim=1)


class Orthogonal(nn.Module):
    """The trainable rotation R = S f(A), where `parametrisation` names f."""

    start: Tensor  # S

    def __init__(self, start: Tensor, parametrisation: str) -> None:
        super().__init__()
        self.register_buffer("start", start)
        self.lower = nn.Parameter(torch.zeros_like(start))  # L is what lies below its diagonal
        self.is_cayley = parametrisation == "cayley"

    def matrix(self) -> Tensor:
        """Build R, [width, width]."""
        lower = self.lower.tril(-1)
        if self.is_cayley:
            solved, _ = torch.linalg.solve_ex(_cayley_system(lower), self.start, left=False)  # S M^-1
            return torch.as_tensor(2 * solved - self.start)
        return self.start @ torch.matrix_exp(lower - lower.T)


def _cayley_system(lower: Tensor) -> Tensor:
    """Return M = I - A / 2, from A's lower triangle L.

    It is built as its transpose, I + A / 2, and so lies in memory by columns, as LAPACK wants it.
    """
    # Copying L^T first is three times as fast as L - L^T, which reads it across the rows of memory.
    transposed = lower.T.clone(memory_format=torch.contiguous_format).sub_(lower).mul_(-0.5)
    transposed.diagonal().fill_(1)
    return transposed.T


@dataclass(frozen=True)
class Factored:
    """A Cayley rotation that is never built, and serves only in `rows @ R` and `rows @ R.T`.

    A step rotates a few vectors. Solving for those takes one LU factorisation of M, about a tenth of
    the arithmetic of the matrix and its gradient.
    """

    start: Tensor  # S
    lower: Tensor  # L, which gets the gradient
    factors: tuple[Tensor, Tensor]  # the LU factorisation of M, and its pivots
    transposed: bool = False

    @classmethod
    def of(cls, rotation: Orthogonal) -> "Factored":
        system = _cayley_system(rotation.lower.detach().tril(-1))
        # M is never singular, so there is no error to wait for.
        lu, pivots, _ = torch.linalg.lu_factor_ex(system)
        return cls(rotation.start, rotation.lower, factors=(lu, pivots))

    def __len__(self) -> int:
        return len(self.start)

    @property
    def T(self) -> "Factored":
        return replace(self, transposed=not self.transposed)

    def __rmatmul__(self, rows: Tensor) -> Tensor:
        """Return x R = (x S) f(A), or x R^T = (x f(A)^T) S^T, for the [rows, width] vectors x."""
        if self.transposed:
            return self._apply_cayley(rows) @ self.start.T
        return self._apply_cayley(rows @ self.start)

    def _apply_cayley(self, rows: Tensor) -> Tensor:
        """Return x f(A) = 2 x M^-1 - x, or x f(A)^T = 2 x M^-T - x."""
        solved: Tensor = _Solve.apply(rows, self.lower, self.factors, self.transposed)
        return 2 * solved - rows


class _Solve(torch.autograd.Function):
    """Computes y = x M^-1, or y = x M^-T if `transposed`, from the LU factors of M.

    `lower` is never read. It is an argument so that L gets its gradient.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, lower: Tensor, factors: tuple[Tensor, Tensor], transposed: bool) -> Tensor:
        solved: Tensor = torch.linalg.lu_solve(*factors, rows, left=False, adjoint=transposed)
        context.factors = factors
        context.transposed = transposed
        context.save_for_backward(solved)
        return solved

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        """Return the gradients of x and L, from the gradient g of y.

        For y = x M^-1, that of x is g M^-T, and that of M is -u^T v, with u = y and v = g M^-T. For
        y = x M^-T, that of x is g M^-1, and it stands as u, with v = y. Since M = I - (L - L^T) / 2,
        the gradient of L is the strictly lower triangle of (u^T v - v^T u) / 2.
        """
        (solved,) = context.saved_tensors
        rows_gradient = torch.linalg.lu_solve(
            *context.factors, gradients[0], left=False, adjoint=not context.transposed
        )
        u = rows_gradient if context.transposed else solved
        v = solved if context.transposed else rows_gradient
        # With the factors stacked, both terms come from a single product.
        skew_gradient = torch.cat([u, -v]).T @ (torch.cat([v, u]) / 2)
        return rows_gradient, skew_gradient.tril_(-1), None, None
