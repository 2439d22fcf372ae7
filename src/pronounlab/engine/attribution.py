"""Estimating the effect of patching every site at once, from integrated gradients (Hanna et al., 2024).

The base is the query that is patched, and the source is the one whose activations it gets. A site is
a token of the base at which to patch, and a base may have several. At each site, every layer has one
activation for each head, or a single one if the component is not `head`.

Let m = log P(a target option) - log P(the first option), and let an activation be the vector b in the base
and s in the source. The change in m from patching that activation alone is estimated as the dot product

    (s - b) . mean over k = 0, ..., STEPS - 1 of dm/da,  at a = b + (s - b) k / STEPS.

In step k, the activations of all sites, heads and patched layers are set to their a in one run. That
is done by adding a constant to each, so a gradient is taken through all that comes after its
activation, the other patched ones included.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, retry_on_out_of_memory, send, take
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.recording import PackedBatch, Recording
from pronounlab.engine.replacing import from_embeddings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.sites import Activation, hooked_at
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.memory import PassSize, backward_bytes
from pronounlab.progress import Progress

#: The gradient is taken at the base, and at a third and two thirds of the way to the source.
STEPS = 3
#: What one token is taken to add to a pass, for planning its memory.
ONE_TOKEN = PassSize(tokens=1, keys=32, scores=128, reads=1)


@retry_on_out_of_memory
def attribute(
    model: LoadedModel,
    queries: Sequence[Query],
    offsets: Ragged,
    component: Activation,
    outputs: Mapping[int, Tensor],
    targets: np.ndarray,
    recorded: Recording | None = None,
) -> np.ndarray:
    """Estimate the [targets, layers, heads or 1, sites] changes in log P(target) - log P(first option).

    Args:
        queries: The bases. Only the tokens from `query.site` on run again, and can be patched.
        offsets: A row for each query, whose sites are the tokens `query.site + offset` of its context.
            The result's sites are those of all the queries, one after the other.
        component: What is patched: `head`, `attention_output`, `mlp_output` or `residual`.
        outputs: By layer, the sources' activations at those sites, [sites, size]. The size is
            heads * head size for `head`, and otherwise the model's width. Only these layers are
            patched, and the result has them in this mapping's order.
        targets: The index of each query's target among its options, [targets, queries]. All targets
            share the forward passes.
        recorded: A recording of all the queries at EMBEDDINGS, if the caller has one.
    """
    token_bytes = backward_bytes(model.shape, model.network.dtype.itemsize, model.layers, ONE_TOKEN)
    tokens_per_pass = model.tokens_per_backward_pass(token_bytes)
    progress = Progress("attribution", len(queries))

    effects = []
    sites = []
    for chunk, recording in from_embeddings(model, queries, recorded):
        for indices, batch in recording.batches(np.arange(len(chunk)), tokens_per_pass):
            batch_sites, owners = offsets.locate(chunk[indices])
            site_offsets = send(offsets.values[batch_sites], model.device)
            places = take(batch.sites, 0, owners) + site_offsets
            sources = {layer: take(output, 0, batch_sites) for layer, output in outputs.items()}
            batch_targets = send(targets[:, chunk[indices]], model.device)
            effects.append(_estimate_effects(batch, places, component, sources, batch_targets))
            sites.append(batch_sites)
            progress.advance(len(indices))
    return check_finite(model, in_order(effects, sites, axis=3).cpu().double().numpy())


@torch.enable_grad()
def _estimate_effects(
    batch: PackedBatch, places: Tensor, component: Activation, sources: Mapping[int, Tensor], targets: Tensor
) -> Tensor:
    """Return the [targets, layers, heads or 1, sites] estimates, for the sites at `places` in the sequence."""
    model = batch.model
    bases, gradients = _follow_path(batch, places, component, sources, targets)

    products = []
    for layer, source in sources.items():
        difference = (source - bases[layer]).float()
        products.append((difference * sum(gradients[layer])).to(model.device))

    heads = model.heads if component == "head" else 1
    by_head = torch.stack(products, dim=1).unflatten(3, (heads, -1))  # [targets, layers, sites, heads, head size]
    return by_head.sum(4).transpose(2, 3) / STEPS


def _follow_path(
    batch: PackedBatch, places: Tensor, component: Activation, sources: Mapping[int, Tensor], targets: Tensor
) -> tuple[dict[int, Tensor], dict[int, list[Tensor]]]:
    """Return, by layer, the bases' activations b, [sites, size], and each step's dm/da, [targets, sites, size]."""
    bases: dict[int, Tensor] = {}
    gradients: dict[int, list[Tensor]] = {layer: [] for layer in sources}
    # A zero that is added to an activation has that activation's gradient.
    probes = {layer: torch.zeros_like(source, requires_grad=True) for layer, source in sources.items()}

    def move_sites(layer: int, fraction: float, activations: Tensor) -> Tensor:
        """Return `activations`, [1, tokens, size], with b + (s - b) * fraction at the sites."""
        indices = places.to(activations.device)
        current = activations[0].detach().index_select(0, indices)
        if layer not in bases:  # the first step moves nothing, and so shows the base
            bases[layer] = current
        wanted = torch.lerp(bases[layer], sources[layer], fraction)
        # Overwriting the activation would cut the gradient's way to the sites below.
        shift = wanted - current + probes[layer]
        return activations.index_add(1, indices, shift[None])

    for step in range(STEPS):
        hooks = {layer: partial(move_sites, layer, step / STEPS) for layer in sources}
        with hooked_at(batch.model, component, hooks):
            scores = batch.finish(EMBEDDINGS, None)
        for layer, gradient in zip(probes, _differentiate(scores, targets, list(probes.values())), strict=True):
            gradients[layer].append(gradient)
    return bases, gradients


def _differentiate(scores: Tensor, targets: Tensor, probes: Sequence[Tensor]) -> list[Tensor]:
    """Return each probe's gradients of m, [targets, sites, size], from [rows, options] scores."""
    margins = scores.gather(1, targets.T.to(scores.device)) - scores[:, :1]  # [rows, targets]
    by_target = []
    for target, total in enumerate(margins.sum(0)):
        is_last = target == len(targets) - 1
        by_target.append(torch.autograd.grad(total, probes, retain_graph=not is_last))
    return [torch.stack(gradients) for gradients in zip(*by_target, strict=True)]
