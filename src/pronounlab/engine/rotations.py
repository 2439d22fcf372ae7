"""Orthogonal matrices that stay so as they train: a fixed start, times a map of a skew-symmetric matrix A."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn


def random_rotation(width: int, seed: int, device: torch.device | str = "cpu", columns: int | None = None) -> Tensor:
    """Uniform among the orthogonal matrices, or their first `columns`. But for rounding, the same on every device."""
    drawn = torch.randn(width, columns or width, generator=torch.Generator().manual_seed(seed))
    q, r = torch.linalg.qr(drawn.to(device))
    return torch.as_tensor(q * r.diagonal().sign()).contiguous()


def orthonormalise(vectors: Tensor) -> Tensor:
    """Gram-Schmidt on the columns, by a factorisation that is differentiable and never waits for a GPU."""
    upper = torch.linalg.cholesky_ex(vectors.T @ vectors, upper=True)[0]
    return torch.as_tensor(torch.linalg.solve_triangular(upper, vectors, upper=True, left=False))


def complete(basis: Tensor) -> Tensor:
    """An orthogonal matrix whose first columns are the basis."""
    return torch.cat([basis, torch.linalg.qr(basis, mode="complete").Q[:, basis.shape[1] :]], dim=1)


class Orthogonal(nn.Module):
    """`matrix_exp` is exp(A), as in pyvene. `cayley` is 2 M^-1 - I with M = I - A / 2, which agrees to second order."""

    start: Tensor

    def __init__(self, start: Tensor, parametrisation: str) -> None:
        super().__init__()
        self.register_buffer("start", start)
        self.lower, self.is_cayley = nn.Parameter(torch.zeros_like(start)), parametrisation == "cayley"

    def matrix(self) -> Tensor:
        lower = self.lower.tril(-1)
        if self.is_cayley:
            return torch.as_tensor(2 * torch.linalg.solve_ex(_system(lower), self.start, left=False)[0] - self.start)
        return self.start @ torch.matrix_exp(lower - lower.T)


def _system(lower: Tensor) -> Tensor:
    """M, from A's lower triangle. It is built as its transpose, and so lies by columns, as LAPACK wants it."""
    transposed = (lower - lower.T).mul_(0.5)
    transposed.diagonal().fill_(1)
    return transposed.T


@dataclass(frozen=True)
class Factored:
    """A Cayley rotation that can only be multiplied by, and is never built.

    A step rotates a few vectors. Solving for those takes one LU factorisation, about a tenth of the arithmetic
    of the matrix and its gradient.
    """

    start: Tensor
    lower: Tensor  # which gets the gradient
    factors: tuple[Tensor, Tensor]  # of M
    transposed: bool = False

    @classmethod
    def of(cls, rotation: Orthogonal) -> "Factored":
        # M is never singular, so there is no error to wait for.
        factors = torch.linalg.lu_factor_ex(_system(rotation.lower.detach().tril(-1)))[:2]
        return cls(rotation.start, rotation.lower, tuple(factors))

    def __len__(self) -> int:
        return len(self.start)

    @property
    def T(self) -> "Factored":
        return replace(self, transposed=not self.transposed)

    def __rmatmul__(self, rows: Tensor) -> Tensor:
        x = rows if self.transposed else rows @ self.start
        turned: Tensor = 2 * _Solve.apply(x, self.lower, self.factors, self.transposed) - x
        return turned @ self.start.T if self.transposed else turned


class _Solve(torch.autograd.Function):
    """x M^-1, or x M^-T, from the factors of M. The second argument only stands for A's lower triangle."""

    @staticmethod
    def forward(context: Any, x: Tensor, _: Tensor, factors: tuple[Tensor, Tensor], transposed: bool) -> Tensor:
        solved: Tensor = torch.linalg.lu_solve(*factors, x, left=False, adjoint=transposed)
        context.factors, context.transposed = factors, transposed
        context.save_for_backward(solved)
        return solved

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (solved,) = context.saved_tensors
        back = torch.linalg.lu_solve(*context.factors, gradients[0], left=False, adjoint=not context.transposed)
        u, v = (back, solved) if context.transposed else (solved, back)
        # M's gradient is -u^T v. So the triangle's is that of (u^T v - v^T u) / 2, which is a single product.
        return back, (torch.cat([u, -v]).T @ (torch.cat([v, u]) / 2)).tril_(-1), None, None
