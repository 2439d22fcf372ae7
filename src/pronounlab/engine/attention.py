"""Attention that skips the keys which a chunk of tokens cannot see.

A pass holds many rows as one sequence, so most of its mask would be closed, and its cost would grow
with the square of its length. Instead, the sequence is cut into chunks of equal length. Each chunk
attends as a row of a batch, to just the keys that one of its tokens sees.

All architectures hand their queries, keys and values to this module, so here they can be `intercepted`.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from pronounlab.engine.devices import send
from pronounlab.engine.ragged import ranges
from pronounlab.engine.tree import PrefixTree
from pronounlab.models.adapter import ModelAdapter
from pronounlab.models.memory import PassSize

#: For each of transformers' own implementations, the name under which it attends by chunks.
CHUNKED = {"sdpa": "chunked", "eager": "chunked_plain"}
#: The numbers of tokens that a chunk may have.
CHUNK_LENGTHS = (4, 16, 64)
#: A key costs about as much to gather as to compare with this many tokens.
GATHERING_COST = 24
#: A chunk's keys are padded to a multiple of this, or else a GPU's fused kernels copy the mask.
KEY_ALIGNMENT = 16
#: The index that pads a chunk's keys.
NO_KEY = -1

#: Gives the heads' outputs, [batch, new tokens, heads, head size], for queries, keys and values. Those are
#: [batch, heads, tokens, head size]. Keys and values begin with the past tokens', and may have fewer heads.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
#: Takes the place of a layer's attention. It is given that attention, and the queries, keys and values.
Interceptor = Callable[[Attend, Tensor, Tensor, Tensor], Tensor]
#: The interceptors in force, the earliest first, each with the modules of its block.
_INTERCEPTORS: ContextVar[tuple[tuple[set[nn.Module], Interceptor], ...]] = ContextVar("interceptors", default=())


class PassLayout(NamedTuple):
    """The new tokens of a pass, and the keys that each attends to.

    The keys are those of some past tokens, and then the new tokens' own. New token i sees key k if
    seen_by[0, k] <= i < seen_by[1, k]. After a past A, the two continuations BC and D are:

        keys        A  B  C  D
        tokens         B  C  D
        positions   0  1  2  1
        seen_by[0]  0  0  1  2
        seen_by[1]  3  2  2  3
    """

    tokens: np.ndarray  # [batch, new]
    positions: np.ndarray  # [batch, keys]: where each token stands in its own text
    seen_by: np.ndarray  # [2, batch, keys]

    @classmethod
    def of_nodes(cls, tree: PrefixTree, nodes: np.ndarray, key_nodes: np.ndarray) -> "PassLayout":
        """Lay out a tree's ascending `nodes` as one sequence. `key_nodes` has any past nodes, and then those."""
        return cls(
            tokens=tree.tokens[nodes][None],
            positions=tree.positions[key_nodes][None],
            seen_by=tree.seen_by(nodes, key_nodes)[:, None],
        )

    @classmethod
    def of_lone_tokens(cls, positions: np.ndarray) -> "PassLayout":
        """Lay out a batch with one token in each row, for a pass that is given their residual stream."""
        zeros = np.zeros((len(positions), 1), int)
        return cls(tokens=zeros, positions=positions[:, None], seen_by=np.stack([zeros, zeros + 1]))

    @property
    def new_count(self) -> int:
        return int(self.tokens.shape[1])

    @property
    def new_positions(self) -> np.ndarray:
        return self.positions[:, -self.new_count :]

    @property
    def is_chunked(self) -> bool:
        """Only a single sequence that is longer than the shortest chunk is cut up."""
        return len(self.tokens) == 1 and self.new_count > min(CHUNK_LENGTHS)

    def size(self, reads: int) -> PassSize:
        """Count what decides the memory of a single sequence's pass, with `reads` rows of logits."""
        tokens, keys = _plan_chunks(self) if self.is_chunked else (self.tokens, self.positions)
        keys_per_token = keys.shape[1]
        return PassSize(tokens=self.new_count, keys=keys.size, scores=tokens.size * keys_per_token, reads=reads)


class _Chunks(NamedTuple):
    """Says which of a pass's new tokens form each chunk, and which of its keys they need."""

    tokens: np.ndarray  # [chunks, length], padded with the last token
    keys: np.ndarray  # [chunks, keys], padded with NO_KEY


def _plan_chunks(layout: PassLayout) -> _Chunks:
    """Cut a single sequence into chunks of whichever length is the cheapest.

    In chunks of 2, the example of `PassLayout` would have the tokens BC with the keys ABC, and the
    token D with the keys AD.
    """
    counts_by_length = {length: _count_keys(layout, length) for length in CHUNK_LENGTHS}

    def cost(length: int) -> int:
        counts = counts_by_length[length]
        padded_keys = len(counts) * int(counts.max())
        return padded_keys * (length + GATHERING_COST)

    length = min(CHUNK_LENGTHS, key=cost)
    key_counts = counts_by_length[length]
    chunk_count = len(key_counts)

    tokens = np.arange(chunk_count * length).clip(max=layout.new_count - 1)

    # List every pair of a chunk and a key that it needs, and deal the keys out by chunk.
    first_chunks, stop_chunks = _seen_by_chunks(layout, length)
    pair_chunks, pair_keys = ranges(first_chunks, stop_chunks - first_chunks)
    slot_count = math.ceil(key_counts.max() / KEY_ALIGNMENT) * KEY_ALIGNMENT
    is_filled = np.arange(slot_count) < key_counts[:, None]
    keys = np.full((chunk_count, slot_count), NO_KEY)
    keys[is_filled] = pair_keys[pair_chunks.argsort(kind="stable")]
    return _Chunks(tokens.reshape(chunk_count, length), keys)


def _seen_by_chunks(layout: PassLayout, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each key, the first chunk that needs it, and the one after the last."""
    first_tokens, stop_tokens = layout.seen_by[:, 0]
    return first_tokens // length, (stop_tokens + length - 1) // length


def _count_keys(layout: PassLayout, length: int) -> np.ndarray:
    """Return how many keys each chunk of this length needs."""
    chunk_count = math.ceil(layout.new_count / length)
    first_chunks, stop_chunks = _seen_by_chunks(layout, length)
    joining = np.bincount(first_chunks, minlength=chunk_count + 1)
    leaving = np.bincount(stop_chunks, minlength=chunk_count + 1)
    return (joining - leaving).cumsum()[:-1]


class ChunkKeys(NamedTuple):
    """Says which of a pass's keys each chunk attends to. The chunks' lists stand one after the other."""

    indices: Tensor  # [chunks * keys]: into the keys of the pass. Padding points at the first key.
    new_slots: Tensor  # the entries of `indices` that point at a new token's key

    @classmethod
    def of(cls, keys: np.ndarray, past_keys: int, device: torch.device) -> "ChunkKeys":
        """Send `keys`, which is [chunks, keys] and padded with NO_KEY, to the device."""
        indices = keys.flatten()
        new_slots = np.flatnonzero(indices >= past_keys)
        return cls(send(indices.clip(min=0), device), send(new_slots, device))


class AttentionMask(NamedTuple):
    """Says which of its keys each token of each chunk sees, on the device."""

    visible: Tensor  # [chunks, 1, tokens, keys]
    token_positions: Tensor  # [chunks, 1, tokens, 1]
    key_positions: Tensor  # [chunks, 1, 1, keys]
    keys: ChunkKeys | None  # None if the chunks are the batch's own rows

    @classmethod
    def of(cls, layout: PassLayout, device: torch.device) -> "AttentionMask":
        # The range of tokens that see each key travels with its position, as [3, chunks, keys].
        key_table = np.concatenate([layout.seen_by, layout.positions[None]])
        if layout.is_chunked:
            tokens, keys = _plan_chunks(layout)
            # NO_KEY picks an added column of zeros, whose range is empty.
            key_table = np.pad(key_table[:, 0], ((0, 0), (0, 1)))[:, keys]
            positions = layout.new_positions[0][tokens]
            past_keys = layout.positions.shape[1] - layout.new_count
            chunk_keys = ChunkKeys.of(keys, past_keys, device)
        else:
            tokens = np.arange(layout.new_count)[None]
            positions = layout.new_positions
            chunk_keys = None

        first, stop, key_positions = send(key_table, device)[:, :, None, None]
        token_indices = send(tokens, device)[:, None, :, None]
        token_positions = send(positions, device)[:, None, :, None]
        visible = (first <= token_indices) & (token_indices < stop)
        return cls(visible, token_positions, key_positions, chunk_keys)

    def additive(self, dtype: torch.dtype, window: int | None = None) -> Tensor:
        """Return what is added to the scores: 0 where a key is seen, and else the lowest number.

        With a sliding `window`, a token sees only keys that are fewer than so many positions back.
        """
        allowed = self.visible
        if window is not None:
            allowed = allowed & (self.token_positions - self.key_positions < window)
        return torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, torch.finfo(dtype).min)


class _GatherKeys(torch.autograd.Function):
    """Copies keys or values, [keys, key heads, head size], to the chunks that attend to them.

    The gradient goes to the new tokens alone, since the past ones were recorded and are constant.
    Every chunk holds the shared prefix and padding, and a GPU would add all those gradients into the
    same few rows, one at a time.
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


def find_eager_attention(module: nn.Module) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return the written-out formula for attention that stands beside the module's class."""
    attend: Callable[..., tuple[Tensor, Tensor]] = vars(inspect.getmodule(module))["eager_attention_forward"]
    return attend


@contextmanager
def intercepted(model: ModelAdapter, interceptors: Mapping[int, Interceptor]) -> Iterator[None]:
    """Let a function take the place of each of these layers' attention.

    It sees the queries and keys after any norm and any rotation by position. Of several at one layer, the
    earliest sees them first.
    """
    added = [(set(model.block(layer).modules()), interceptor) for layer, interceptor in interceptors.items()]
    token = _INTERCEPTORS.set((*_INTERCEPTORS.get(), *added))
    try:
        yield
    finally:
        _INTERCEPTORS.reset(token)


def _attend(
    kind: str,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,  # some architectures pass it by this name
    **options: Any,
) -> tuple[Tensor, None]:
    """Serve as transformers' attention function. `kind` is a key of CHUNKED, and the shapes are an `Attend`'s."""
    attend: Attend = partial(_attend_by_chunks, kind, module, attention_mask=attention_mask, **options)
    for block_modules, interceptor in reversed(_INTERCEPTORS.get()):
        if module in block_modules:
            attend = partial(interceptor, attend)
    return attend(query, key, value), None


def _attend_by_chunks(
    kind: str,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    chunk_keys: ChunkKeys | None = None,
    **options: Any,
) -> Tensor:
    """Attend as the model does, but by chunks if the pass has them."""
    if key.shape[1] == query.shape[1]:
        module = _without_groups(module)
    is_fused = kind == "sdpa"
    attend = AttentionInterface()[kind] if is_fused else find_eager_attention(module)
    scale = options.get("scaling")
    new_count = query.shape[2]

    if is_fused and attention_mask is not None and new_count == 1:  # a step of decoding
        return _attend_by_groups(query, key, value, attention_mask, scale)
    if chunk_keys is None or attention_mask is None:
        return torch.as_tensor(attend(module, query, key, value, attention_mask, **options)[0])

    chunk_count, _, length, _ = attention_mask.shape
    query = _split_queries(query, chunk_count, length)
    key = _gather_keys(key, chunk_keys, chunk_count)
    value = _gather_keys(value, chunk_keys, chunk_count)
    if is_fused:
        output = _attend_by_groups(query, key, value, attention_mask, scale)
    else:
        output = attend(module, query, key, value, attention_mask, **options)[0]
    padded_sequence = output.flatten(0, 1)
    return padded_sequence[None, :new_count]


def _without_groups(module: nn.Module) -> nn.Module:
    """Return an attention module for which transformers does not repeat keys, since each query head has its own."""
    if getattr(module, "num_key_value_groups", 1) == 1:
        return module
    ungrouped = copy(module)
    vars(ungrouped)["num_key_value_groups"] = 1
    return ungrouped


def _split_queries(query: Tensor, chunk_count: int, length: int) -> Tensor:
    """Turn [1, heads, tokens, head size] into [chunks, heads, length, head size], padded with zeros."""
    by_token = query[0].transpose(0, 1)
    missing_tokens = chunk_count * length - len(by_token)
    padded = nn.functional.pad(by_token, (0, 0, 0, 0, 0, missing_tokens))
    return padded.unflatten(0, (chunk_count, -1)).transpose(1, 2)


def _gather_keys(vectors: Tensor, chunk_keys: ChunkKeys, chunk_count: int) -> Tensor:
    """Turn keys or values, [1, key heads, keys, head size], into [chunks, key heads, keys, head size]."""
    by_token = vectors[0].transpose(0, 1)
    gathered: Tensor = _GatherKeys.apply(by_token, chunk_keys.indices, chunk_keys.new_slots)
    return gathered.unflatten(0, (chunk_count, -1)).transpose(1, 2)


def _attend_by_groups(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Return the output of fused attention, [batch, tokens, heads, head size].

    A group of heads that share their keys attends as one head with more tokens, so no key is copied.
    """
    _, heads, tokens, _ = query.shape
    key_heads = key.shape[1]
    group_size = heads // key_heads

    # [batch, key heads, group size * tokens, head size]
    grouped = query.unflatten(1, (key_heads, group_size)).flatten(2, 3)
    if mask.shape[2] != grouped.shape[2]:
        mask = mask.repeat(1, 1, group_size, 1)
    output = nn.functional.scaled_dot_product_attention(grouped, key, value, mask, scale=scale)

    # [batch, tokens, key heads, group size, head size]
    by_token = output.unflatten(2, (group_size, tokens)).permute(0, 3, 1, 2, 4)
    return by_token.flatten(2, 3).contiguous()


for _kind, _name in CHUNKED.items():
    AttentionInterface.register(_name, partial(_attend, _kind))
    AttentionMaskInterface.register(_name, AttentionMaskInterface()[_kind])
