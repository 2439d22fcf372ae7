"""Estimating the effect of patching every site at once, from integrated gradients (Hanna et al., 2024).

The base is the query that is patched, and the source is the one whose activations it gets. A site is
a token of the base at which to patch, and a base may have several. At each site, every layer has one
activation for each head, or a single one if the component is not `head`.

Let m = log P(a target option) - log P(the first option), and let an activation be the vector b in the base
and s in the source. The change in m from patching that activation alone is estimated as the dot product

    (s - b) . mean over k = 0, ..., STEPS - 1 of dm/da,  at a = b + (s - b) k / STEPS.

In step k, the activations of all sites, heads and patched layers are set to their a in one run. That
is done by adding a constant to each, so a gradient is taken through all that comes after its
activation, the other patched ones included. Steps share a pass where it has room for them, each with
its own copy of the rows.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, retry_on_out_of_memory, send, take
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.recording import PackedBatch, Recording, from_embeddings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.sites import SPLIT_BY_HEAD, Activation, hooked_at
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
            sources = {layer: take(output, 0, batch_sites) for layer, output in outputs.items()}
            path = _Path(batch, owners, offsets.values[batch_sites], component, sources)
            steps_per_pass = max(1, tokens_per_pass // len(batch.nodes))
            effects.append(_estimate_effects(path, targets[:, chunk[indices]], steps_per_pass))
            sites.append(batch_sites)
            progress.advance(len(indices))
    return check_finite(model, in_order(effects, sites, axis=3).cpu().double().numpy())


class _Path:
    """The line from the bases' activations b to the sources' s, for the sites of one batch.

    Site i is `offsets[i]` tokens after the first in the batch's row `owners[i]`.
    """

    def __init__(
        self,
        batch: PackedBatch,
        owners: np.ndarray,
        offsets: np.ndarray,
        component: Activation,
        sources: Mapping[int, Tensor],
    ) -> None:
        self.batch = batch
        self.owners = owners
        self.offsets = offsets
        self.component = component
        #: By layer, s and b, each [sites, size]. Step 0 moves nothing, and so shows b.
        self.sources = sources
        self.bases: dict[int, Tensor] = {}

    @torch.enable_grad()
    def sum_gradients(self, steps: np.ndarray, targets: np.ndarray) -> list[Tensor]:
        """Run the `steps` in one pass, and return each layer's sum of dm/da over them, [targets, sites, size].

        The steps must come in order, from 0 on. `targets` is [targets, the batch's rows].
        """
        model = self.batch.model
        copies = PackedBatch(self.batch.recording, self.batch.rows.repeat(len(steps)))
        copy_rows = self.owners * len(steps) + np.arange(len(steps))[:, None]  # [steps, sites]
        places = take(copies.sites, 0, copy_rows.ravel()) + send(np.tile(self.offsets, len(steps)), model.device)
        fractions = send(steps / STEPS, model.device)[:, None, None]
        # A zero that is added to an activation in every step has the sum of its gradients.
        probes = {layer: torch.zeros_like(source, requires_grad=True) for layer, source in self.sources.items()}

        def move_sites(layer: int, activations: Tensor) -> Tensor:
            """Return `activations`, [1, tokens, size], with b + (s - b) * fraction at each step's sites."""
            indices = places.to(activations.device)
            current = activations[0].detach().index_select(0, indices).unflatten(0, copy_rows.shape)
            if layer not in self.bases:
                self.bases[layer] = current[0].clone()
            wanted = torch.lerp(self.bases[layer], self.sources[layer], fractions.to(current))
            # Overwriting the activation would cut the gradient's way to the sites below.
            shift = wanted - current + probes[layer]
            return activations.index_add(1, indices, shift.flatten(0, 1)[None])

        with hooked_at(model, self.component, {layer: partial(move_sites, layer) for layer in probes}):
            scores = copies.finish(EMBEDDINGS, None)
        copy_targets = send(targets.repeat(len(steps), axis=1), model.device)
        return _differentiate(scores, copy_targets, list(probes.values()))


def _estimate_effects(path: _Path, targets: np.ndarray, steps_per_pass: int) -> Tensor:
    """Return the [targets, layers, heads or 1, sites] estimates: (s - b) . the mean of dm/da over the steps."""
    model = path.batch.model
    passes = np.split(np.arange(STEPS), range(steps_per_pass, STEPS, steps_per_pass))
    gradients_by_pass = [path.sum_gradients(steps, targets) for steps in passes]

    products = []
    for layer, *gradients in zip(path.sources, *gradients_by_pass, strict=True):
        difference = (path.sources[layer] - path.bases[layer]).float()
        products.append((difference * sum(gradients)).to(model.device))

    heads = model.heads if path.component in SPLIT_BY_HEAD else 1
    by_head = torch.stack(products, dim=1).unflatten(3, (heads, -1))  # [targets, layers, sites, heads, head size]
    return by_head.sum(4).transpose(2, 3) / STEPS


def _differentiate(scores: Tensor, targets: Tensor, probes: Sequence[Tensor]) -> list[Tensor]:
    """Return each probe's gradients of m, [targets, sites, size], from [rows, options] scores."""
    margins = scores.gather(1, targets.T.to(scores.device)) - scores[:, :1]  # [rows, targets]
    by_target = []
    for target, total in enumerate(margins.sum(0)):
        is_last = target == len(targets) - 1
        by_target.append(torch.autograd.grad(total, probes, retain_graph=not is_last))
    return [torch.stack(gradients) for gradients in zip(*by_target, strict=True)]
