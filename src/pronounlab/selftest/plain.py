"""What the engine computes, the obvious way: one unpadded prompt, a full pass, and plain hooks."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from pronounlab.engine.recording import Intervention
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel


def predict(model: LoadedModel, tokens: Sequence[int]) -> Tensor:
    """Return the log-probabilities of what follows each token, as [tokens, vocabulary]."""
    logits: Tensor = model.network(torch.tensor([tokens], device=model.device), use_cache=False).logits
    return logits[0].float().log_softmax(-1)


def option_scores(model: LoadedModel, query: Query) -> Tensor:
    """Return the log-probability of each of the query's options, which must be single tokens."""
    option_tokens = [option[0] for option in query.options]
    return predict(model, query.context)[-1, option_tokens]


def seen_by(module: nn.Module, model: LoadedModel, tokens: Sequence[int], side: Literal["input", "output"]) -> Tensor:
    """Run the tokens, and return the input or the output of one of the model's modules, as [tokens, size]."""
    seen = []

    def keep(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        seen.append(inputs[0] if side == "input" else output)

    with module.register_forward_hook(keep):
        predict(model, tokens)
    return seen[0][0]


def intervened_scores(model: LoadedModel, base: Query, source: Query, layer: int, intervention: Intervention) -> Tensor:
    """Score the base's options, with the intervention applied to the output of `layer` at the base's site."""
    source_vector = seen_by(model.blocks[layer], model, source.context, "output")[source.site]

    def intervene(_: nn.Module, __: object, output: Tensor) -> Tensor:
        base_vector = output[0, base.site]
        changed = output.clone()
        changed[0, base.site] = intervention(base_vector[None], source_vector[None])[0].to(output)
        return changed

    with model.blocks[layer].register_forward_hook(intervene):
        return option_scores(model, base)


def patched_head_scores(model: LoadedModel, base: Query, source: Query, layer: int, head: int) -> Tensor:
    """Score the base's options, with one head's output at the last token taken from the source."""
    projection = model.head_projection(layer)
    head_size = model.shape.head_size
    columns = slice(head * head_size, (head + 1) * head_size)
    source_output = seen_by(projection, model, source.context, "input")[-1, columns]

    def patch(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        changed = inputs[0].clone()
        changed[0, -1, columns] = source_output
        return changed

    with projection.register_forward_pre_hook(patch):
        return option_scores(model, base)
