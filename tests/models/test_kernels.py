import copy

import pytest
import torch
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from pronounlab.models import kernels


@pytest.mark.parametrize("intel", [False, True])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("rows", [1, 7, 300])
def test_each_cpus_kernels_give_torchs_products_and_gradients(monkeypatch, intel, bias, rows):
    monkeypatch.setattr(kernels, "UNUSED_AVX512", not intel)
    monkeypatch.setattr(kernels, "FEW_WEIGHTS", 0)
    monkeypatch.setattr(kernels, "FEW_ROWS", 4 * intel)
    monkeypatch.setattr(kernels, "MANY_ROWS", 256)
    torch.manual_seed(0)
    plain = torch.nn.Linear(24, 40, bias=bias).requires_grad_(False)
    kernels.use_fast_kernels(fast := copy.deepcopy(plain))
    x, towards = torch.randn(1, rows, 48)[..., ::2].requires_grad_(), torch.randn(1, rows, 40)
    torch.testing.assert_close(fast(x.detach()), plain(x.detach()))
    torch.testing.assert_close(*(torch.autograd.grad(layer(x), x, towards) for layer in (fast, plain)))


def test_widened_bfloat16_rounds_only_its_results():
    torch.manual_seed(0)
    layer = kernels.WidenedLinear(24, 40, dtype=torch.bfloat16).requires_grad_(False)
    x, towards = torch.randn(7, 24).bfloat16().requires_grad_(), torch.randn(7, 40).bfloat16()
    weight = layer.weight.double()
    torch.testing.assert_close(layer(x), (x.double() @ weight.T + layer.bias).bfloat16())
    torch.testing.assert_close(torch.autograd.grad(layer(x), x, towards)[0], (towards.double() @ weight).bfloat16())


def test_the_fused_norm_gives_the_models_own_output_and_gradient():
    torch.manual_seed(0)
    own, x, weights = (
        LlamaRMSNorm(24).requires_grad_(False),
        torch.randn(2, 5, 24, requires_grad=True),
        torch.randn(2, 5, 24),
    )
    own.weight.normal_()
    kernels.use_fast_kernels(fused := copy.deepcopy(own))
    assert "forward" in vars(fused)
    torch.testing.assert_close(fused(x), own(x))
    torch.testing.assert_close(*(torch.autograd.grad((norm(x) * weights).sum(), x) for norm in (fused, own)))
