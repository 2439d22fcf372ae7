"""Attention that skips the keys which a stretch of queries cannot see.

A pass holds many rows, and most of its mask is closed. On a CPU, attending under all of it costs a small model a
fifth of its time.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

SPARSE = "pronounlab"
STRETCH = 64  # queries


def plan_stretches(mask: Tensor, allowed: Tensor) -> Tensor:
    """The additive `mask` [1, 1, queries, keys], carrying each stretch's keys and its part of the mask."""
    if mask.is_cpu and len(mask) == 1 and mask.shape[2] > STRETCH:
        keys = [part.any(dim=0).nonzero()[:, 0] for part in allowed[0].split(STRETCH)]
        stretches = [(seen, part[..., seen]) for seen, part in zip(keys, mask.split(STRETCH, dim=2), strict=True)]
        vars(mask)["stretches"] = stretches
    return mask


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    if not (stretches := getattr(mask, "stretches", None)):
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)[0], None
    outputs = [
        nn.functional.scaled_dot_product_attention(
            part,
            key.index_select(2, seen),
            value.index_select(2, seen),
            own,
            scale=options.get("scaling"),
            enable_gqa=True,
        ).transpose(1, 2)
        for part, (seen, own) in zip(query.split(STRETCH, dim=2), stretches, strict=True)
    ]
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(SPARSE, _attend)
AttentionMaskInterface.register(SPARSE, AttentionMaskInterface()["sdpa"])
