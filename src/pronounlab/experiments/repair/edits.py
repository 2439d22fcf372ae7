"""The ways of changing a model that are trained. At strength 0 each leaves it as it is."""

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
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)  # what it takes to use them
    on_scale: Callable[[float], None] = lambda _: None
    strength: float = 1

    @contextmanager
    def at(self, strength: float) -> Iterator[None]:
        before, self.strength = self.strength, strength
        self.on_scale(strength)
        try:
            yield
        finally:
            self.strength = before
            self.on_scale(before)


@contextmanager
def offsets(model: LoadedModel, queries: Sequence[Query]) -> Iterator[RepairEdit]:
    """One for each pronoun, on the logits of the tokens that its forms, and no other's, begin with."""
    starts = [{option[0] for option in own} for own in zip(*(query.options for query in queries), strict=True)]
    tokens = [sorted(own.difference(*(other for other in starts if other is not own))) for own in starts]
    columns, owners = torch.tensor([(token, at) for at, own in enumerate(tokens) for token in own] or [(0, 0)]).T
    edit = RepairEdit(
        {"offsets": torch.zeros(len(starts), device=model.device, requires_grad=True)}, {"tokens": tokens}
    )

    def shift(output: Any) -> None:
        logits, shifts = output.logits.float(), edit.strength * edit.weights["offsets"][owners]
        output.logits = logits.index_add(
            -1, columns.to(logits.device), shifts.to(logits).expand(*logits.shape[:-1], -1)
        )

    with hooked(outputs={model.network: shift}):
        yield edit


@contextmanager
def head_scales(model: LoadedModel, heads: np.ndarray) -> Iterator[RepairEdit]:
    """Each of the `heads`, [heads, 2], is multiplied by one plus its gain, at every token."""
    edit = RepairEdit(
        {"gains": torch.zeros(len(heads), device=model.device, requires_grad=True)}, {"heads": heads.tolist()}
    )

    def scale(layer: int, outputs: Tensor) -> Tensor:
        own = np.flatnonzero(heads[:, 0] == layer)
        gains = edit.strength * edit.weights["gains"][own]
        factors = gains.new_ones(model.heads).index_add(0, torch.as_tensor(heads[own, 1]).to(gains.device), gains)
        return torch.as_tensor(outputs.unflatten(-1, (model.heads, -1)) * factors[:, None].to(outputs)).flatten(-2)

    with hooked({model.head_projection(layer): partial(scale, layer) for layer in set(heads[:, 0].tolist())}):
        yield edit


@contextmanager
def adapter(model: LoadedModel, layers: Sequence[int], rank: int, seed: int) -> Iterator[RepairEdit]:
    with new_adapter(model, layers, rank, seed) as new:
        yield RepairEdit(new.weights, {"layers": list(layers), "adapter": new.config}, new.scale)
