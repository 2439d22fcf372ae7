"""Matrix products and norms for frozen layers on CPUs, wherever they beat torch's default."""

import math
import os
import platform
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

# torch then asks Linux for huge pages. Faulting in small ones takes a tenth of a pass.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

#: The default, MKL, is tuned for Intel's CPUs. On those, it is up to five times as fast in a backward pass.
INTEL = "Intel" in torch.cpu.get_capabilities().get("cpu_name", "")
#: Below so many rows, as for the last replies of a batch, the default is up to twice as fast.
FEW_ROWS = 4 if INTEL else 0
#: From so many rows on, the default is the faster, unless it leaves AVX-512 unused, as it does on AMD's CPUs.
MANY_ROWS = math.inf if torch.backends.cpu.get_cpu_capability() == "AVX512" and not INTEL else 256


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
    return product


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return _linear(x, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = context.saved_tensors
        return gradients[0] @ weight if INTEL else _linear(gradients[0], weight.T), None, None


class OneDnnLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not FEW_ROWS <= x.numel() // self.in_features < MANY_ROWS:
            return super().forward(x)
        apply = _Frozen.apply if x.requires_grad else _linear
        return apply(x, self.weight, self.bias)


class _Widened(torch.autograd.Function):
    """As a GPU does it: sums in float32, and a result in bfloat16. No widened weight outlives its product."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return nn.functional.linear(x.float(), weight.float(), None if bias is None else bias.float()).to(x.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = context.saved_tensors
        return (gradients[0].float() @ weight.float()).to(weight.dtype), None, None


class WidenedLinear(nn.Linear):
    """For a CPU without bfloat16 of its own, on which the default is 6 to 30 times slower."""

    def forward(self, x: Tensor) -> Tensor:
        product: Tensor = _Widened.apply(x, self.weight, self.bias)
        return product


class _RmsNorm(torch.autograd.Function):
    """With half as many passes over the activations as autograd's own."""

    @staticmethod
    def forward(context: Any, x: Tensor, gains: Tensor, epsilon: float) -> Tensor:
        scale = (torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / x.shape[-1] + epsilon).rsqrt()
        context.save_for_backward(x, scale, gains)
        return torch.as_tensor(x * scale).mul_(gains)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        x, scale, gains = context.saved_tensors
        gained = gradients[0] * gains
        along = torch.linalg.vecdot(gained, x)[..., None] * scale.square() / x.shape[-1]
        return gained.addcmul_(x, along, value=-1).mul_(scale), None, None


def _normalise(module: Any, x: Tensor) -> Tensor:
    normalised: Tensor = _RmsNorm.apply(x, module.weight, module.variance_epsilon)
    return normalised


def _fuse_norm(module: Any) -> None:
    """Only if it gives what the module's own code does."""
    epsilon = getattr(module, "variance_epsilon", None)
    weight = getattr(module, "weight", None)
    if epsilon and weight is not None and weight.is_cpu and weight.dtype == torch.float32 and weight.ndim == 1:
        fused, probe = partial(_normalise, module), torch.linspace(-1, 3, len(weight))[None]
        if torch.allclose(fused(probe), module(probe), rtol=1e-4, atol=1e-6):
            module.forward = fused


def use_fast_kernels(network: nn.Module) -> None:
    for module in network.modules():
        if type(module).__name__.endswith("RMSNorm") and "forward" not in vars(module):
            _fuse_norm(module)
    if platform.machine() not in ("x86_64", "AMD64") or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    kernels = {
        torch.float32: OneDnnLinear,
        torch.bfloat16: nn.Linear if torch.ops.mkldnn._is_mkldnn_bf16_supported() else WidenedLinear,
    }
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.is_cpu:
            module.__class__ = kernels.get(module.weight.dtype, nn.Linear)
