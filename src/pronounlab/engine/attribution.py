"""Estimating the effect of patching every site at once, from integrated gradients (Hanna et al., 2024)."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, send, take
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.memory import halving
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.recording import PackedBatch, Recording
from pronounlab.engine.replacing import from_embeddings
from pronounlab.engine.scoring import finite
from pronounlab.engine.sites import Activation, hooked_at
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.memory import PassSize, backward_bytes
from pronounlab.progress import Progress

STEPS = 3  # from the base, a third and two thirds of the way to the source


@halving
def attribute(
    model: LoadedModel,
    queries: Sequence[Query],
    offsets: Ragged,
    component: Activation,
    outputs: Mapping[int, Tensor],
    recorded: Recording | None = None,
) -> np.ndarray:
    """Estimate the [layers, heads or 1, sites] changes in log P(second option) - log P(first).

    Each query has some sites, at `offsets` from its own. `outputs` has the sources' activations there, by layer. All of
    them move towards the source together, and each one's gradient is taken through all that comes after it.
    """
    held = backward_bytes(model.shape, model.network.dtype.itemsize, model.layers, PassSize(1, 32, 128, 1))
    tokens, progress = (
        max(1, min(model.tokens_per_batch, int(model.room / held))),
        Progress("attribution", len(queries)),
    )
    effects = []
    sites = []
    for chunk, recording in from_embeddings(model, queries, recorded):
        for indices, batch in recording.batches(np.arange(len(chunk)), tokens):
            taken, owners = offsets._replace(values=np.arange(len(offsets.values))).take(chunk[indices])
            places = take(batch.sites, 0, owners) + send(offsets.values[taken], model.device)
            sources = {layer: take(output, 0, taken) for layer, output in outputs.items()}
            effects.append(_integrate(batch, places, component, sources))
            sites.append(taken)
            progress.advance(len(indices))
    return finite(model, in_order(effects, sites, axis=2).cpu().double().numpy())


@torch.enable_grad()
def _integrate(batch: PackedBatch, places: Tensor, component: Activation, sources: Mapping[int, Tensor]) -> Tensor:
    model = batch.model
    bases: dict[int, Tensor] = {}
    gradients = []
    probes = {layer: torch.zeros_like(x, requires_grad=True) for layer, x in sources.items()}

    def move(layer: int, share: float, x: Tensor) -> Tensor:
        at = places.to(x.device)
        now = x[0].detach().index_select(0, at)
        wanted = torch.lerp(bases.setdefault(layer, now), sources[layer], share)
        return x.index_add(1, at, (wanted - now + probes[layer])[None])

    for step in range(STEPS):
        with hooked_at(model, component, {layer: partial(move, layer, step / STEPS) for layer in sources}):
            scores = batch.finish(EMBEDDINGS, None)
        gradients.append(torch.autograd.grad((scores[:, 1] - scores[:, 0]).sum(), list(probes.values())))
    terms = [
        ((sources[at] - bases[at]).float() * sum(steps)).to(model.device)
        for at, *steps in zip(sources, *gradients, strict=True)
    ]
    slots = model.heads if component == "head" else 1
    return torch.stack(terms).unflatten(2, (slots, -1)).sum(3).transpose(1, 2) / STEPS
