"""Reading a component of each block at the queries' sites."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import in_order, take
from pronounlab.engine.forward import Hook, forward, hooked
from pronounlab.engine.memory import halving
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.models.adapter import LoadedModel, ModelAdapter
from pronounlab.progress import track

#: `head` is the output projection's input, in which a layer's heads stand side by side.
Activation = Literal["residual", "attention_output", "mlp_output", "head"]


def hooked_at(model: ModelAdapter, component: Activation, hooks: dict[int, Hook]) -> AbstractContextManager[None]:
    """Give each layer's hook the component as [batch, tokens, size]. A sublayer's output is what joins the stream."""
    if component == "head":
        return hooked({model.head_projection(layer): hook for layer, hook in hooks.items()})
    if component == "residual":
        return hooked(outputs={model.block(layer): hook for layer, hook in hooks.items()})
    return hooked(outputs={model.sublayer_end(layer, component): hook for layer, hook in hooks.items()})


@halving
def read_sites(
    model: LoadedModel, queries: Sequence[Query], component: Activation = "head", layers: Sequence[int] = ()
) -> dict[int, Tensor]:
    """By layer, [queries, size]. One pass serves the `layers`, or else all."""
    layers = layers or range(model.layers)
    tree = PrefixTree(query.up_to_site for query in queries)
    sites = np.array([tree.paths[query.up_to_site][-1] for query in queries])
    store, passes = ActivationCache(sites), TreeForward(model, tree, last=max(layers))
    for batch in passes.batches("recording"):
        with hooked_at(model, component, {layer: store.hook(layer, batch) for layer in layers}):
            # The last block's other parts are skipped, unless one of them is read.
            passes.run(batch, NOTHING if component == "head" else None)
    return {layer: store.get(layer, sites)[0] for layer in layers}


@halving
@torch.no_grad()
def attend_as_sources(model: LoadedModel, bases: Sequence[Query], sources: Sequence[Query]) -> dict[int, Tensor]:
    """By layer, [queries, heads * head size]: each head's output at the site, were its attention weights the source's.

    Those weights fall on the base's values, so both must have their site at the same token.
    """
    # A pair of texts serves all of its sites.
    texts = list(dict.fromkeys((base.context, source.context) for base, source in zip(bases, sources, strict=True)))
    numbers = {pair: number for number, pair in enumerate(texts)}
    owners = np.array([numbers[base.context, source.context] for base, source in zip(bases, sources, strict=True)])
    sites = np.array([base.site for base in bases])
    size, parts, places = max(1, model.tokens_per_batch // (3 * (length := sites.max() + 1))), [], []
    for start in track(range(0, len(texts), size), "attention weights"):
        tokens = [[np.resize(own, length) for own in side] for side in zip(*texts[start : start + size], strict=True)]
        places.append(here := np.flatnonzero((start <= owners) & (owners < start + size)))
        parts.append(_mix(model, np.array(tokens), (owners[here] - start) * length + sites[here]))
    return {layer: in_order([part[layer] for part in parts], places) for layer in range(model.layers)}


def _mix(model: LoadedModel, tokens: np.ndarray, sites: np.ndarray) -> dict[int, Tensor]:
    """`tokens` is [(bases, sources), pairs, length], and `sites` index the last two axes together.

    A third copy has the sources' queries and keys with the bases' values, and goes on as the sources do.
    """
    (_, pairs, length), found = tokens.shape, {}
    positions = np.tile(np.arange(length), (3 * pairs, 1))
    layout = PassLayout(
        tokens[[0, 1, 1]].reshape(-1, length), positions, np.stack([positions, np.full_like(positions, length)])
    )

    def extend(_: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return keys, torch.cat([values[: 2 * pairs], values[:pairs]])

    def read(layer: int, x: Tensor) -> Tensor:
        found[layer] = take(x[2 * pairs :].flatten(0, 1), 0, sites)
        return torch.cat([x[: 2 * pairs], x[pairs : 2 * pairs]])

    with hooked_at(model, "head", {layer: partial(read, layer) for layer in range(model.layers)}):
        forward(model, layout, extend)
    return found
