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
#: On AMD's CPUs, the default leaves AVX-512 unused. Where they have it, oneDNN is the faster for every product.
UNUSED_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and not INTEL
#: Below so many rows, as for the last replies of a batch, the default is up to twice as fast.
FEW_ROWS = 4 if INTEL else 0
#: From so many rows on, the default is the faster.
MANY_ROWS = math.inf if UNUSED_AVX512 else 256
#: For a matrix of fewer weights, the default is the faster. With AVX2, oneDNN also takes 40 ms to compile a kernel
#: for each new number of rows, which only a large matrix earns back.
FEW_WEIGHTS = 0 if INTEL or UNUSED_AVX512 else 2**22


def use_fast_kernels(network: nn.Module) -> None:
    """Give the network's norms and linear layers on the CPU the faster code below, in place."""
    for module in network.modules():
        has_its_class_forward = "forward" not in vars(module)
        if type(module).__name__.endswith("RMSNorm") and has_its_class_forward:
            _fuse_norm(module)

    if platform.machine() not in ("x86_64", "AMD64") or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    linear_classes = {
        torch.float32: OneDnnLinear,
        torch.bfloat16: nn.Linear if torch.ops.mkldnn._is_mkldnn_bf16_supported() else WidenedLinear,
    }
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.is_cpu:
            module.__class__ = linear_classes.get(module.weight.dtype, nn.Linear)


class OneDnnLinear(nn.Linear):
    """A frozen float32 layer that multiplies by oneDNN, for the sizes at which that is faster."""

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.numel() // self.in_features
        if self.weight.numel() < FEW_WEIGHTS or not FEW_ROWS <= rows < MANY_ROWS:
            return super().forward(inputs)
        multiply = _OneDnnProduct.apply if inputs.requires_grad else _onednn_product
        return multiply(inputs, self.weight, self.bias)


def _onednn_product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return inputs @ weight^T + bias, with no activation function and no gradient."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    return product


class _OneDnnProduct(torch.autograd.Function):
    """Computes oneDNN's product, with a gradient for the inputs alone."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return _onednn_product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = context.saved_tensors
        if UNUSED_AVX512:
            return _onednn_product(gradients[0], weight.T), None, None
        return gradients[0] @ weight, None, None


class WidenedLinear(nn.Linear):
    """A frozen bfloat16 layer for a CPU without that type, on which the default is 6 to 30 times slower."""

    def forward(self, inputs: Tensor) -> Tensor:
        product: Tensor = _WidenedProduct.apply(inputs, self.weight, self.bias)
        return product


class _WidenedProduct(torch.autograd.Function):
    """Multiplies as a GPU does, with sums in float32 and a result in bfloat16.

    No widened weight outlives its product.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        wide_bias = None if bias is None else bias.float()
        return nn.functional.linear(inputs.float(), weight.float(), wide_bias).to(inputs.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = context.saved_tensors
        wide_gradient = gradients[0].float() @ weight.float()
        return wide_gradient.to(weight.dtype), None, None


def _fuse_norm(module: Any) -> None:
    """Give a float32 norm on the CPU the code of `_RmsNorm`, if that gives what its own code does."""
    epsilon = getattr(module, "variance_epsilon", None)
    weight = getattr(module, "weight", None)
    if not epsilon or weight is None:
        return
    if not weight.is_cpu or weight.dtype != torch.float32 or weight.ndim != 1:
        return
    fused = partial(_normalise, module)
    probe = torch.linspace(-1, 3, len(weight))[None]
    if torch.allclose(fused(probe), module(probe), rtol=1e-4, atol=1e-6):
        module.forward = fused


def _normalise(module: Any, inputs: Tensor) -> Tensor:
    normalised: Tensor = _RmsNorm.apply(inputs, module.weight, module.variance_epsilon)
    return normalised


class _RmsNorm(torch.autograd.Function):
    """Computes y = x * scale * gains, where scale = 1 / sqrt(mean(x^2) + epsilon).

    It takes half as many passes over the activations as autograd would.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, gains: Tensor, epsilon: float) -> Tensor:
        mean_square = torch.linalg.vector_norm(inputs, dim=-1, keepdim=True).square() / inputs.shape[-1]
        scale = (mean_square + epsilon).rsqrt()
        context.save_for_backward(inputs, scale, gains)
        return torch.as_tensor(inputs * scale).mul_(gains)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        """Return dx = (g - x * (g . x) * scale^2 / width) * scale, where g = dy * gains."""
        inputs, scale, gains = context.saved_tensors
        gained = gradients[0] * gains
        along_inputs = torch.linalg.vecdot(gained, inputs)[..., None] * scale.square() / inputs.shape[-1]
        return gained.addcmul_(inputs, along_inputs, value=-1).mul_(scale), None, None
