"""The trainable ways of changing a model: offsets on the pronouns, scales on heads, and a low-rank adapter.

Each is a context, within which the model is changed. Untrained, or at strength 0, each leaves it as it is.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.forward import hooked
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.lora import new_adapter


@dataclass
class RepairEdit:
    """A change to a model, whose effect is multiplied by `strength`. One without weights changes nothing."""

    weights: Mapping[str, Tensor] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)  # what it takes to use the weights
    on_scale: Callable[[float], None] = lambda _: None  # is told of each new strength
    strength: float = 1

    @contextmanager
    def at_strength(self, strength: float) -> Iterator[None]:
        """Within the context, the edit has this strength."""
        previous = self.strength
        self.strength = strength
        self.on_scale(strength)
        try:
            yield
        finally:
            self.strength = previous
            self.on_scale(previous)


@contextmanager
def offsets(model: LoadedModel, queries: Sequence[Query]) -> Iterator[RepairEdit]:
    """Add one learnt offset for each pronoun to the logits of its tokens, whatever the context.

    This shows what a mere change of the model's prior gains. The pronouns are the options of the `queries`.
    """
    tokens_by_pronoun = _distinctive_first_tokens(queries)
    edit = RepairEdit(
        weights={"offsets": torch.zeros(len(tokens_by_pronoun), device=model.device, requires_grad=True)},
        metadata={"tokens": tokens_by_pronoun},
    )

    pairs = [(token, pronoun) for pronoun, tokens in enumerate(tokens_by_pronoun) for token in tokens]
    if not pairs:  # all pronouns begin alike, but the loss must still depend on a weight
        pairs = [(0, 0)]
    shifted_tokens, pronoun_of_token = torch.tensor(pairs).T

    def shift_logits(output: Any) -> None:
        logits = output.logits.float()
        shifts = edit.strength * edit.weights["offsets"][pronoun_of_token]
        at_every_position = shifts.to(logits).expand(*logits.shape[:-1], -1)
        output.logits = logits.index_add(-1, shifted_tokens.to(logits.device), at_every_position)

    with hooked(outputs={model.network: shift_logits}):
        yield edit


@contextmanager
def head_scales(model: LoadedModel, heads: np.ndarray) -> Iterator[RepairEdit]:
    """Multiply each head's output by 1 + strength * its learnt gain, at every token.

    `heads` is [heads, 2], with the layer and the number of each.
    """
    layers, head_numbers = heads.T
    edit = RepairEdit(
        weights={"gains": torch.zeros(len(heads), device=model.device, requires_grad=True)},
        metadata={"heads": heads.tolist()},
    )

    def scale_heads(layer: int, outputs: Tensor) -> Tensor:
        """`outputs` has all heads of the layer side by side: [..., heads * head size]."""
        in_layer = np.flatnonzero(layers == layer)
        gains = edit.strength * edit.weights["gains"][in_layer]
        scaled_heads = torch.as_tensor(head_numbers[in_layer]).to(gains.device)
        factors = gains.new_ones(model.heads).index_add(0, scaled_heads, gains)
        by_head: Tensor = outputs.unflatten(-1, (model.heads, -1))
        return (by_head * factors[:, None].to(outputs)).flatten(-2)

    hooks = {model.head_projection(layer): partial(scale_heads, layer) for layer in set(layers.tolist())}
    with hooked(hooks):
        yield edit


@contextmanager
def adapter(model: LoadedModel, layers: Sequence[int], rank: int, seed: int) -> Iterator[RepairEdit]:
    """Put a new low-rank adapter (LoRA) on these layers."""
    with new_adapter(model, layers, rank, seed) as lora:
        metadata = {"layers": list(layers), "adapter": lora.config}
        yield RepairEdit(weights=lora.weights, metadata=metadata, on_scale=lora.scale)


def _distinctive_first_tokens(queries: Sequence[Query]) -> list[list[int]]:
    """List for each pronoun the tokens that its forms begin with, and that no other pronoun's forms do."""
    options_by_pronoun = zip(*(query.options for query in queries), strict=True)
    first_tokens = [{option[0] for option in options} for options in options_by_pronoun]
    distinctive = []
    for pronoun, tokens in enumerate(first_tokens):
        of_others = first_tokens[:pronoun] + first_tokens[pronoun + 1 :]
        distinctive.append(sorted(tokens.difference(*of_others)))
    return distinctive
