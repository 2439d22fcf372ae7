"""One call of the model's own forward pass, on any tokens, over any range of its blocks.

Everything else in the engine is built on this. No architecture is rewritten: skipped blocks give way to
stand-ins, and positions, the attention mask and the cache are passed in.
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

#: Given a layer and the keys and values of the new tokens, gives those of all tokens that they attend to.
#: Each is [batch, key heads, tokens, head size].
Extend = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]
#: Sees a module's input or output, and may return another in its place.
Hook = Callable[[Tensor], Tensor | None]

#: As a layer to resume from: the start, before any block.
EMBEDDINGS = -1
#: Not cuDNN's, which is planned anew for each shape. Few of our passes have the same one.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
NORMALISED_ROWS = 32  # at a time, so that a pass does not hold its logits twice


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
    """Run the blocks above `after`, whose output is `residual`, up to the block `last`.

    Returns float32 logits [batch, read, vocabulary] for the new tokens `read`. Only for those does the model's
    last block have an output; without `read`, all have one and the output head does not run. The logits of the
    vocabulary's entries `scored` are computed in float32 too.
    """
    new, mask = layout.tokens.shape[1], AttentionMask.of(layout, model.device)
    inputs = {
        "input_ids": send(layout.tokens, model.device),
        "position_ids": send(layout.positions[:, -new:], model.device),
        "attention_mask": _masks(model, mask),
        "chunk_keys": mask.keys,
        _cache_keyword(type(model.network.base_model).forward): _Cache(extend),
        "use_cache": True,
    }
    with (
        sdpa_kernel(ATTENTION_KERNELS),
        _only_tokens(model, read, new),
        _only_blocks(model, after, residual, model.layers - 1 if last is None else last),
    ):
        if read is None or not len(read):
            model.network.base_model(**inputs)
            return torch.empty(len(layout.tokens), 0, 0, device=model.device)
        with hooked({model.network.get_output_embeddings(): lambda x: take(x, 1, read)}), _in_float32(model, scored):
            logits: Tensor = model.network(**inputs).logits
        return logits.to(model.device, torch.float32)


def log_probabilities(logits: Tensor, rows: np.ndarray, tokens: np.ndarray) -> Tensor:
    """log P(tokens[i]) under logits[rows[i]], over the whole vocabulary."""
    totals = torch.cat([part.logsumexp(-1) for part in logits.split(NORMALISED_ROWS)])
    return take(logits.flatten(), 0, rows * logits.shape[1] + tokens) - take(totals, 0, rows)


@contextmanager
def hooked(
    inputs: Mapping[nn.Module, Hook] = {}, outputs: Mapping[nn.Module, Hook] = {}, innermost: bool = False
) -> Iterator[None]:
    """Hooks on modules' inputs and outputs, gone afterwards whatever happens. No other hook sees `innermost` ones."""
    with ExitStack() as stack:
        for module, hook in inputs.items():
            stack.enter_context(module.register_forward_pre_hook(_on_input(hook)))
        for module, hook in outputs.items():
            stack.enter_context(module.register_forward_hook(_on_output(hook), prepend=innermost))
        yield


@cache
def _cache_keyword(forward: Callable[..., Any]) -> str:
    """transformers renamed it in 5.27, and a model swallows a keyword that it does not know."""
    return "cache" if "cache" in inspect.signature(forward).parameters else "past_key_values"


def _on_input(hook: Hook) -> Callable[..., Tensor | None]:
    return lambda _, arguments: hook(arguments[0])


def _on_output(hook: Hook) -> Callable[..., Tensor | None]:
    return lambda _, __, output: hook(output)


@contextmanager
def _in_float32(model: LoadedModel, tokens: np.ndarray | None) -> Iterator[None]:
    """Compute the logits of these tokens in float32.

    bfloat16 rounds a logit of 20 to an eighth, which would tie close options and hand them to the first.
    """
    if tokens is None or model.network.dtype == torch.float32:
        yield
        return

    def recompute(head: nn.Linear, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        columns = send(np.unique(tokens), logits.device)
        exact = inputs[0].to(logits.device, torch.float32) @ head.weight[columns].float().T
        exact = exact if head.bias is None else exact + head.bias[columns]
        return logits.float().index_copy_(-1, columns, exact)

    # Under an adapter, the head's matrix lies inside a module of peft's.
    head = model.network.get_output_embeddings()
    with ExitStack() as hooks:
        for part in head.modules():
            if isinstance(part, nn.Linear) and part.weight.shape == head.weight.shape:
                hooks.enter_context(part.register_forward_hook(recompute))
        yield


def _only_tokens(model: LoadedModel, read: np.ndarray | None, tokens: int) -> AbstractContextManager[None]:
    """In the last block, the other tokens only give keys and values. They skip its output projection and MLP."""
    if read is None or len(read) == tokens:
        return nullcontext()
    kept = read if len(read) else np.zeros(1, int)

    def narrow(x: Tensor) -> Tensor:
        return take(x, 1, kept)

    def widen(x: Tensor) -> Tensor:
        return x.new_zeros(len(x), tokens, x.shape[2]).index_copy(1, send(kept, x.device), x)

    modules = [model.head_projection(model.layers - 1), *([model.mlp(model.layers - 1)] if model.family.mlp else [])]
    return hooked(dict.fromkeys(modules, narrow), dict.fromkeys(modules, widen), innermost=True)


def _masks(model: LoadedModel, mask: AttentionMask) -> Tensor | dict[str, Tensor]:
    config, dtype = model.network.config, model.network.dtype
    if model.family.mask_per_layer_type:
        windows = {kind: config.sliding_window if kind == "sliding_attention" else None for kind in config.layer_types}
        masks = {kind: mask.additive(dtype, window) for kind, window in windows.items()}
        # An unlisted architecture may list its layers' types and yet take a single mask.
        return masks if len(masks) > 1 else masks.popitem()[1]
    return mask.additive(dtype, config.sliding_window if model.family.windowed else None)


class _Cache(DynamicCache):
    """Holds nothing itself, so no run can grow what another will use."""

    def __init__(self, extend: Extend) -> None:
        super().__init__()
        self.extend = extend

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return self.extend(layer, keys, values)


class _StandIn(nn.Module):
    def __init__(self, output: Tensor | None) -> None:
        super().__init__()
        self.output = output

    def forward(self, hidden: Tensor, *_: Any, **__: Any) -> Tensor:
        return hidden if self.output is None else self.output


@contextmanager
def _only_blocks(model: LoadedModel, after: int, residual: Tensor | None, last: int) -> Iterator[None]:
    """Stand-ins keep the other blocks' places, because a block's index can decide its kind of attention."""
    blocks, below, above = model.blocks, _StandIn(residual), _StandIn(None)
    kept = [below if layer <= after else above if layer > last else block for layer, block in enumerate(blocks)]
    model.network.base_model.set_submodule(model.family.blocks, nn.ModuleList(kept))
    try:
        yield
    finally:
        model.network.base_model.set_submodule(model.family.blocks, blocks)


def after_past(past: Iterable[Tensor], seen: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The new keys and values, behind those of the past tokens `seen`."""
    past_keys, past_values = (x.index_select(2, seen.to(x.device)) for x in past)
    return torch.cat([past_keys, keys], dim=2), torch.cat([past_values, values], dim=2)
