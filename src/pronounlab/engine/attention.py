"""Attention that skips the keys which a chunk of tokens cannot see.

A pass holds many rows as one sequence, so most of its mask would be closed, and its cost would grow with the square
of its length. Instead, each chunk of the sequence attends as a row of a batch, to just the keys that it needs.
"""

import inspect
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from pronounlab.engine.devices import send
from pronounlab.engine.ragged import ranges
from pronounlab.models.memory import PassSize

#: For each of transformers' own implementations, the name under which it attends by chunks.
CHUNKED = {"sdpa": "chunked", "eager": "chunked_plain"}
LENGTHS = (4, 16, 64)  # that a chunk may have
GATHERING = 24  # a key costs about as much to gather as to compare with this many tokens
ALIGNMENT = 16  # of the keys, without which a GPU's fused kernels copy the mask


class PassLayout(NamedTuple):
    """The new tokens of a pass. Its keys are those of some past tokens, and then their own."""

    tokens: np.ndarray  # [batch, new]
    positions: np.ndarray  # [batch, keys]
    seen_by: np.ndarray  # [2, batch, keys]: the first new token that sees the key, and the one after the last

    def size(self, reads: int) -> PassSize:
        """Of a single sequence."""
        new = self.tokens.shape[1]
        tokens, keys = _plan_chunks(new, *self.seen_by[:, 0]) if new > LENGTHS[0] else (self.tokens, self.positions)
        return PassSize(new, keys.size, tokens.size * keys.shape[1], reads)


class ChunkKeys(NamedTuple):
    """Says which of a pass's keys each chunk attends to. The chunks' lists stand one after the other."""

    indices: Tensor  # [chunks * keys]: into the keys of the pass. Padding points at the first key.
    new_slots: Tensor  # the entries of `indices` that point at a new token's key

    @classmethod
    def of(cls, keys: np.ndarray, past_keys: int, device: torch.device) -> "ChunkKeys":
        """Send `keys`, which is [chunks, keys] and padded with -1, to the device."""
        indices = keys.flatten()
        new_slots = np.flatnonzero(indices >= past_keys)
        return cls(send(indices.clip(min=0), device), send(new_slots, device))


class _GatherKeys(torch.autograd.Function):
    """Copies keys or values, [keys, key heads, head size], to the chunks that attend to them.

    The gradient goes to the new tokens alone, since the past ones were recorded and are constant. Every chunk holds
    the shared prefix and padding, and a GPU would add all those gradients into the same few rows, one at a time.
    """

    @staticmethod
    def forward(context: Any, vectors: Tensor, indices: Tensor, new_slots: Tensor) -> Tensor:
        context.shape = vectors.shape
        context.save_for_backward(indices, new_slots)
        return vectors.index_select(0, indices)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        indices, new_slots = context.saved_tensors
        new_keys = indices.index_select(0, new_slots)
        new_gradients = gradients[0].index_select(0, new_slots)
        summed = new_gradients.new_zeros(context.shape).index_add_(0, new_keys, new_gradients)
        return summed, None, None


class AttentionMask(NamedTuple):
    visible: Tensor  # [chunks, 1, tokens, keys]
    places: Tensor  # [chunks, 1, tokens, 1]: the tokens' positions
    origins: Tensor  # [chunks, 1, 1, keys]: those of the keys
    keys: ChunkKeys | None  # None if the chunks are the batch's own rows

    @classmethod
    def of(cls, layout: PassLayout, device: torch.device) -> "AttentionMask":
        new, about = layout.tokens.shape[1], np.concatenate([layout.seen_by, layout.positions[None]])
        tokens, keys = np.arange(new)[None], None
        if len(layout.tokens) == 1 and new > LENGTHS[0]:
            tokens, keys = _plan_chunks(new, *layout.seen_by[:, 0])
            about = np.pad(about[:, 0], ((0, 0), (0, 1)))[:, keys]  # no token sees the padding, -1
            positions = layout.positions[0, -new:][tokens]
        else:
            positions = layout.positions[:, -new:]
        first, stop, origins = send(about, device)[:, :, None, None]
        index, place = (send(x, device)[:, None, :, None] for x in (tokens, positions))
        past_keys = layout.positions.shape[1] - new
        chunk_keys = None if keys is None else ChunkKeys.of(keys, past_keys, device)
        return cls((first <= index) & (index < stop), place, origins, chunk_keys)

    def additive(self, dtype: torch.dtype, window: int | None = None) -> Tensor:
        allowed = self.visible if window is None else self.visible & (self.places - self.origins < window)
        return torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, torch.finfo(dtype).min)


def _plan_chunks(new: int, first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chunk's tokens, padded with the last one, and its keys, padded with -1. The cheapest length wins."""

    def count_keys(length: int) -> np.ndarray:
        size = -(-new // length) + 1
        changes = np.bincount(first // length, minlength=size) - np.bincount(-(-stop // length), minlength=size)
        return changes.cumsum()[:-1]

    length, counts = min(
        ((length, count_keys(length)) for length in LENGTHS),
        key=lambda plan: len(plan[1]) * plan[1].max() * (plan[0] + GATHERING),
    )
    chunks, seen = ranges(first // length, -(-stop // length) - first // length)
    keys = np.full((len(counts), -(-counts.max() // ALIGNMENT) * ALIGNMENT), -1)
    keys[np.arange(keys.shape[1]) < counts[:, None]] = seen[chunks.argsort(kind="stable")]
    return np.arange(len(counts) * length).clip(max=new - 1).reshape(-1, length), keys


def _attend(
    kind: str,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    chunk_keys: ChunkKeys | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """The model's own attention. `query`, `key` and `value` are [batch, heads, tokens, head size]."""
    mask = attention_mask  # some architectures pass it by that name
    own = AttentionInterface()[kind] if kind == "sdpa" else vars(inspect.getmodule(module))["eager_attention_forward"]
    if kind == "sdpa" and mask is not None and query.shape[2] == 1:  # a step of decoding
        return _attend_by_groups(query, key, value, mask, options.get("scaling")), None
    if chunk_keys is None or mask is None:
        return own(module, query, key, value, mask, **options)[0], None
    (chunks, _, length, _), new = mask.shape, query.shape[2]
    query, key, value = (
        x.unflatten(0, (chunks, -1)).transpose(1, 2)
        for x in (
            nn.functional.pad(query[0].transpose(0, 1), (0, 0, 0, 0, 0, chunks * length - new)),
            _GatherKeys.apply(key[0].transpose(0, 1), *chunk_keys),
            _GatherKeys.apply(value[0].transpose(0, 1), *chunk_keys),
        )
    )
    if kind == "sdpa":
        output = _attend_by_groups(query, key, value, mask, options.get("scaling"))
    else:
        output = own(module, query, key, value, mask, **options)[0]
    return output.flatten(0, 1)[None, :new], None


def _attend_by_groups(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """[batch, tokens, heads, head size]. Heads that share their keys attend as one longer row, so no key is copied."""
    rows = query.unflatten(1, (key.shape[1], -1)).flatten(2, 3)
    mask = mask if rows.shape[2] == mask.shape[2] else mask.repeat(1, 1, query.shape[1] // key.shape[1], 1)
    output = nn.functional.scaled_dot_product_attention(rows, key, value, mask, scale=scale)
    return output.unflatten(2, (-1, query.shape[2])).permute(0, 3, 1, 2, 4).flatten(2, 3).contiguous()


for _kind, _name in CHUNKED.items():
    AttentionInterface.register(_name, partial(_attend, _kind))
    AttentionMaskInterface.register(_name, AttentionMaskInterface()[_kind])
