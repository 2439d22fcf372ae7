"""Watching a plain forward pass, to learn whether the model's parts are what the engine takes them for."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pronounlab.models.adapter import LoadedModel, Sublayer

#: The watched pass has so many tokens. Which ones they are does not matter.
WATCHED_TOKENS = 5


class Unfit(Exception):
    """Says what the engine needs and the architecture lacks, as a clause about the model."""


class Call(NamedTuple):
    """What a module was given and what it gave. Each is None unless it was a single tensor."""

    given: Tensor | None = None
    returned: Tensor | None = None


Calls = dict[nn.Module, Call]


def fit_to_structure(model: LoadedModel) -> LoadedModel:
    """Return the model with the norms that follow its sublayers, and without the parts that the engine cannot use.

    Raises `Unfit` if the blocks or the heads, which every method needs, are not of the usual form.
    """
    if len(model.blocks) != model.layers:
        raise Unfit(f"it has {len(model.blocks)} blocks, and its config names {model.layers} layers")
    calls = _watch(model)
    for layer in range(model.layers):
        _check_block(model, calls, layer)

    family = model.family
    if family.mlp and not _has_plain_mlps(model, calls):
        family = family._replace(mlp="")
    if family.neuron_projection and not _has_equal_neurons(model, calls):
        family = family._replace(neuron_projection="", gate="")
    fitted = replace(model, family=family)
    return replace(fitted, output_norms=_find_output_norms(fitted, calls))


@torch.no_grad()
def _watch(model: LoadedModel) -> Calls:
    """Run a few tokens, and return what each module within the blocks was given and gave."""
    calls = dict.fromkeys(model.blocks.modules(), Call())

    def record(module: nn.Module, arguments: tuple[Any, ...], output: Any) -> None:
        given = arguments[0] if len(arguments) == 1 else None
        calls[module] = Call(_copy_tensor(given), _copy_tensor(output))

    with ExitStack() as hooks:
        for module in calls:
            hooks.enter_context(module.register_forward_hook(record))
        tokens = torch.arange(WATCHED_TOKENS, 2 * WATCHED_TOKENS, device=model.device)
        model.network(tokens[None], use_cache=False)
    return calls


def _copy_tensor(value: Any) -> Tensor | None:
    return value.clone() if isinstance(value, Tensor) else None


def _has_size(tensor: Tensor | None, size: int) -> bool:
    """Say whether the tensor holds one vector of this size for each token."""
    return tensor is not None and tensor.shape == (1, WATCHED_TOKENS, size)


def _check_block(model: LoadedModel, calls: Calls, layer: int) -> None:
    """Raise `Unfit` unless the block gives one stream, and its projection takes all its heads."""
    if not _has_size(calls[model.block(layer)].returned, model.width):
        raise Unfit(f"its layer {layer} passes on more than one vector of width {model.width} for each token")
    if _has_size(calls[model.head_projection(layer)].given, model.heads * model.shape.head_size):
        return
    if layer > 0:
        raise Unfit(f"the heads of its layer {layer} differ in size or number from those of its layer 0")
    raise Unfit(
        f"the input of `{model.family.head_projection}` is not its {model.heads} heads' outputs of size "
        f"{model.shape.head_size}. If another module takes those, give its path under `modules`"
    )


def _has_plain_mlps(model: LoadedModel, calls: Calls) -> bool:
    """Say whether each MLP takes and gives the stream's vectors alone. Some also give their router's scores."""
    mlp_calls = [calls[model.mlp(layer)] for layer in range(model.layers)]
    return all(_has_size(call.given, model.width) and _has_size(call.returned, model.width) for call in mlp_calls)


def _has_equal_neurons(model: LoadedModel, calls: Calls) -> bool:
    """Say whether every layer has as many neurons as the first."""
    projection_calls = [calls[model.neuron_projection(layer)] for layer in range(model.layers)]
    return all(_has_size(call.given, model.neurons) for call in projection_calls)


def _find_output_norms(model: LoadedModel, calls: Calls) -> dict[tuple[int, Sublayer], str]:
    """Find the norms that are given a sublayer's output. Names cannot tell, since Llama's and Gemma's are alike."""
    norms: dict[tuple[int, Sublayer], str] = {}
    for layer in range(model.layers):
        outputs: dict[Sublayer, Tensor | None] = {"attention_output": calls[model.head_projection(layer)].returned}
        if model.family.mlp:
            outputs["mlp_output"] = calls[model.mlp(layer)].returned
        for path, module in model.block(layer).named_children():
            for sublayer, output in outputs.items():
                if _is_norm(module) and _are_equal(calls[module].given, output):
                    norms[layer, sublayer] = path
    return norms


def _is_norm(module: nn.Module) -> bool:
    """Say whether the module is a norm, by the name of its class.

    peft wraps a norm that an adapter replaces, so the module's parts count too.
    """
    parts = [module, *module.children()]
    return any("Norm" in type(part).__name__ for part in parts)


def _are_equal(first: Tensor | None, second: Tensor | None) -> bool:
    return first is not None and second is not None and torch.equal(first, second.to(first.device))
