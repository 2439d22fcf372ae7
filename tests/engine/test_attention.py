import numpy as np
import torch
from torch import nn

from pronounlab.engine.attention import AttentionMask, PassLayout, _attend

PAST, NEW, HEADS, SIZE = 5, 21, 2, 4


def test_chunks_give_plain_gradients_to_the_new_keys_and_none_to_the_past():
    total = PAST + NEW
    first_seen_by = np.maximum(np.arange(total) - PAST, 0)
    seen_by = np.stack([first_seen_by, np.full(total, NEW)])[:, None]
    mask = AttentionMask.of(PassLayout(np.zeros((1, NEW), int), np.arange(total)[None], seen_by), torch.device("cpu"))
    generator = torch.Generator().manual_seed(0)
    query = torch.randn(1, HEADS, NEW, SIZE, generator=generator)
    key, value = torch.randn(2, 1, HEADS, total, SIZE, generator=generator).requires_grad_()

    chunked, _ = _attend("sdpa", nn.Identity(), query, key, value, mask.additive(torch.float32), chunk_keys=mask.keys)
    causal = torch.ones(NEW, total, dtype=torch.bool).tril(PAST)
    plain = nn.functional.scaled_dot_product_attention(query, key, value, causal).transpose(1, 2)

    ours = torch.stack(torch.autograd.grad(chunked.square().sum(), [key, value]))
    expected = torch.stack(torch.autograd.grad(plain.square().sum(), [key, value]))
    torch.testing.assert_close(ours[..., PAST:, :], expected[..., PAST:, :])
    assert expected[..., :PAST, :].any()
    assert not ours[..., :PAST, :].any()
