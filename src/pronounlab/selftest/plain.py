"""What the engine computes, the obvious way: one unpadded prompt, a full pass, and plain hooks."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from pronounlab.engine.recording import Intervention
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel


def predict(model: LoadedModel, tokens: Sequence[int]) -> Tensor:
    """[tokens, vocabulary] log-probabilities."""
    logits: Tensor = model.network(torch.tensor([tokens], device=model.device), use_cache=False).logits
    return logits[0].float().log_softmax(-1)


def option_scores(model: LoadedModel, query: Query) -> Tensor:
    """Of options of one token each."""
    return predict(model, query.context)[-1, [option[0] for option in query.options]]


def seen_by(module: nn.Module, model: LoadedModel, tokens: Sequence[int], side: Literal["input", "output"]) -> Tensor:
    """[tokens, size]."""
    seen = []
    with module.register_forward_hook(lambda _, inputs, output: seen.append(inputs[0] if side == "input" else output)):
        predict(model, tokens)
    return torch.as_tensor(seen[0][0])


def intervened_scores(model: LoadedModel, base: Query, source: Query, layer: int, intervention: Intervention) -> Tensor:
    vector = seen_by(model.blocks[layer], model, source.context, "output")[source.site]

    def hook(_: nn.Module, __: object, output: Tensor) -> Tensor:
        changed = output.clone()
        changed[0, base.site] = intervention(output[0, base.site][None], vector[None])[0].to(output)
        return changed

    with model.blocks[layer].register_forward_hook(hook):
        return option_scores(model, base)


def patched_head_scores(model: LoadedModel, base: Query, source: Query, layer: int, head: int) -> Tensor:
    projection, size = model.head_projection(layer), model.shape.head_size
    own = slice(head * size, (head + 1) * size)
    vector = seen_by(projection, model, source.context, "input")[-1, own]

    def hook(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        changed = inputs[0].clone()
        changed[0, -1, own] = vector
        return changed

    with projection.register_forward_pre_hook(hook):
        return option_scores(model, base)
