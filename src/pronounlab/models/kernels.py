"""oneDNN's matrix product for frozen float32 layers on x86 CPUs, wherever it beats torch's default."""

import math
import platform
from typing import Any

import torch
from torch import Tensor, nn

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


def use_fast_kernels(network: nn.Module) -> None:
    if platform.machine() not in ("x86_64", "AMD64") or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.is_cpu and module.weight.dtype == torch.float32:
            module.__class__ = OneDnnLinear
