"""One call of the model's own forward pass, on any tokens, over any range of its blocks.

Everything else in the engine is built on this. No architecture is rewritten: skipped blocks give
way to stand-ins, and positions, the attention mask and the cache are passed in.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import DynamicCache

from pronounlab.engine.attention import AttentionMask, PassLayout
from pronounlab.engine.devices import send, take
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.precision import full_float32

#: Given a layer and the keys and values of the new tokens, gives those of all tokens that they
#: attend to. Each is [batch, key heads, tokens, head size].
Extend = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]
#: Sees a module's input or output, and may return another in its place.
Hook = Callable[[Tensor], Tensor | None]

#: As a layer to resume from, this stands for the start, before any block.
EMBEDDINGS = -1
#: cuDNN's kernel is left out. It is planned anew for each shape, and few passes have the same one.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
#: So many rows of logits are normalised at a time, so that a pass does not hold its logits twice.
NORMALISED_ROWS = 32


@full_float32()
def forward(
    model: LoadedModel,
    layout: PassLayout,
    extend: Extend,
    read: np.ndarray | None = None,
    after: int = EMBEDDINGS,
    residual: Tensor | None = None,
    last: int | None = None,
    scored: np.ndarray | None = None,
) -> Tensor:
    """Run the new tokens of `layout`, and return float32 logits, [batch, read, vocabulary].

    Args:
        extend: Puts the keys and values of the past tokens before those of the new ones.
        read: The indices of the new tokens whose logits are wanted. Only for those does the model's
            last block have an output. With None, all have one, and the output head does not run.
        after: Only the blocks above this one run.
        residual: The output of the block `after`, [batch, new, width].
        last: The last block that runs, if it is not the model's last.
        scored: The entries of the vocabulary whose logits are also computed in float32.
    """
    if last is None:
        last = model.layers - 1
    mask = AttentionMask.of(layout, model.device)
    cache_keyword = _cache_keyword(type(model.network.base_model).forward)
    inputs = {
        "input_ids": send(layout.tokens, model.device),
        "position_ids": send(layout.new_positions, model.device),
        "attention_mask": _additive_masks(model, mask),
        "chunk_keys": mask.keys,
        cache_keyword: _Cache(extend),
        "use_cache": True,
    }
    with (
        sdpa_kernel(ATTENTION_KERNELS),
        only_tokens(model, read, layout.new_count),
        _only_blocks(model, after, residual, last),
    ):
        if read is None or len(read) == 0:
            model.network.base_model(**inputs)
            return torch.empty(len(layout.tokens), 0, 0, device=model.device)

        output_head = model.network.get_output_embeddings()
        keep_read_tokens = {output_head: lambda hidden: take(hidden, 1, read)}
        with hooked(inputs=keep_read_tokens), _logits_in_float32(model, scored):
            logits: Tensor = model.network(**inputs).logits
        return logits.to(model.device, torch.float32)


def log_probabilities(logits: Tensor, rows: np.ndarray, tokens: np.ndarray) -> Tensor:
    """Return log softmax(logits[rows[i]])[tokens[i]] for each i. `logits` is [rows, vocabulary]."""
    normalisers = torch.cat([part.logsumexp(-1) for part in logits.split(NORMALISED_ROWS)])
    vocabulary = logits.shape[1]
    token_logits = take(logits.flatten(), 0, rows * vocabulary + tokens)
    return token_logits - take(normalisers, 0, rows)


def after_past(past: Iterable[Tensor], seen: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Put the new keys and values behind those of the past tokens with the indices `seen`.

    `past` has the past keys and then the past values. All are [batch, key heads, tokens, head size].
    """
    past_keys, past_values = past
    seen = seen.to(past_keys.device)
    keys = torch.cat([past_keys.index_select(2, seen), keys], dim=2)
    values = torch.cat([past_values.index_select(2, seen), values], dim=2)
    return keys, values


def without_past(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Serve as the `Extend` of a pass whose tokens attend only to each other."""
    return keys, values


@contextmanager
def hooked(
    inputs: Mapping[nn.Module, Hook] = {}, outputs: Mapping[nn.Module, Hook] = {}, innermost: bool = False
) -> Iterator[None]:
    """Put hooks on modules' inputs and outputs, and remove them afterwards whatever happens.

    `innermost` hooks run nearest to their module, so that no other hook sees what they do.
    """
    with ExitStack() as stack:
        for module, hook in inputs.items():
            stack.enter_context(module.register_forward_pre_hook(_on_input(hook)))
        for module, hook in outputs.items():
            stack.enter_context(module.register_forward_hook(_on_output(hook), prepend=innermost))
        yield


@contextmanager
def computing(module: nn.Module, function: Callable[..., Any]) -> Iterator[None]:
    """Let a module compute this function in place of its own. Its hooks still run."""
    attributes = vars(module)
    # A sharded model's modules have a `forward` of their own, which moves the inputs to their device.
    earlier = attributes.get("forward")
    attributes["forward"] = function
    try:
        yield
    finally:
        del attributes["forward"]
        if earlier is not None:
            attributes["forward"] = earlier


def only_logits_of(model: LoadedModel, tokens: np.ndarray) -> AbstractContextManager[None]:
    """Let a linear output head give just these tokens' logits, so that logit i is that of tokens[i]."""
    head = model.network.get_output_embeddings()
    weight = take(head.weight, 0, tokens)
    bias = None if head.bias is None else take(head.bias, 0, tokens)
    return computing(head, lambda hidden: nn.functional.linear(hidden.to(weight.device), weight, bias))


def _on_input(hook: Hook) -> Callable[..., tuple[Any, ...] | None]:
    def on_first_argument(module: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
        changed = hook(arguments[0])
        return None if changed is None else (changed, *arguments[1:])

    return on_first_argument


def _on_output(hook: Hook) -> Callable[..., Tensor | None]:
    return lambda module, arguments, output: hook(output)


@cache
def _cache_keyword(forward: Callable[..., Any]) -> str:
    """Return the keyword under which this forward pass takes its cache.

    transformers renamed it in 5.27, and a model swallows a keyword that it does not know.
    """
    return "cache" if "cache" in inspect.signature(forward).parameters else "past_key_values"


class _Cache(DynamicCache):
    """A cache that only asks `extend`. It holds nothing, so no run can grow what another will use."""

    def __init__(self, extend: Extend) -> None:
        super().__init__()
        self.extend = extend

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return self.extend(layer, keys, values)


def _additive_masks(model: LoadedModel, mask: AttentionMask) -> Tensor | dict[str, Tensor]:
    """Return the mask as the architecture takes it: one for all layers, or one for each type."""
    config = model.network.config
    dtype = model.network.dtype
    if not model.family.mask_per_layer_type:
        window = config.sliding_window if model.family.windowed else None
        return mask.additive(dtype, window)

    masks = {}
    for layer_type in dict.fromkeys(config.layer_types):
        window = config.sliding_window if layer_type == "sliding_attention" else None
        masks[layer_type] = mask.additive(dtype, window)
    if len(masks) == 1:  # an unlisted architecture may list its layers' types and yet take one mask
        return masks[config.layer_types[0]]
    return masks


@contextmanager
def _logits_in_float32(model: LoadedModel, tokens: np.ndarray | None) -> Iterator[None]:
    """Compute the logits of these entries of the vocabulary in float32.

    bfloat16 rounds a logit of 20 to an eighth, which would tie close options and hand them to the first.
    """
    if tokens is None or model.network.dtype == torch.float32:
        yield
        return

    def recompute(head: nn.Linear, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        columns = send(np.unique(tokens), logits.device)
        exact = inputs[0].to(logits.device, torch.float32) @ head.weight[columns].float().T
        if head.bias is not None:
            exact = exact + head.bias[columns]
        return logits.float().index_copy_(-1, columns, exact)

    # Under an adapter, the head's matrix lies inside a module of peft's.
    head = model.network.get_output_embeddings()
    with ExitStack() as hooks:
        for part in head.modules():
            if isinstance(part, nn.Linear) and part.weight.shape == head.weight.shape:
                hooks.enter_context(part.register_forward_hook(recompute))
        yield


def only_tokens(model: LoadedModel, read: np.ndarray | None, new_count: int) -> AbstractContextManager[None]:
    """Let only the tokens `read` pass the last block's output projection and MLP.

    There, the other tokens only give keys and values. They get zeros from both modules.
    """
    if read is None or len(read) == new_count:
        return nullcontext()
    kept = read if len(read) else np.zeros(1, int)  # the modules still get one token

    def narrow(vectors: Tensor) -> Tensor:
        return take(vectors, 1, kept)

    def widen(vectors: Tensor) -> Tensor:
        batch, _, width = vectors.shape
        zeros = vectors.new_zeros(batch, new_count, width)
        return zeros.index_copy(1, send(kept, vectors.device), vectors)

    last_layer = model.layers - 1
    modules = [model.head_projection(last_layer)]
    if model.family.mlp:
        modules.append(model.mlp(last_layer))
    return hooked(inputs=dict.fromkeys(modules, narrow), outputs=dict.fromkeys(modules, widen), innermost=True)


class _StandIn(nn.Module):
    """Takes the place of a skipped block. It gives a fixed `output`, or else passes its input on."""

    def __init__(self, output: Tensor | None) -> None:
        super().__init__()
        self.output = output

    def forward(self, hidden: Tensor, *_: Any, **__: Any) -> Tensor:
        return hidden if self.output is None else self.output


@contextmanager
def _only_blocks(model: LoadedModel, after: int, residual: Tensor | None, last: int) -> Iterator[None]:
    """Let only the blocks after + 1, ..., last run, starting from `residual`.

    Stand-ins keep the other blocks' places, because a block's index can decide its kind of attention.
    """
    blocks = model.blocks
    below = _StandIn(residual)
    above = _StandIn(None)
    running: list[nn.Module] = []
    for layer, block in enumerate(blocks):
        if layer <= after:
            running.append(below)
        elif layer > last:
            running.append(above)
        else:
            running.append(block)

    base_model = model.network.base_model
    base_model.set_submodule(model.family.blocks, nn.ModuleList(running))
    try:
        yield
    finally:
        base_model.set_submodule(model.family.blocks, blocks)
