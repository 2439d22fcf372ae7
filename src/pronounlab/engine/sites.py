"""Reading a component of each block at the queries' sites."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import in_order, retry_on_out_of_memory, take
from pronounlab.engine.forward import Hook, forward, hooked
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.models.adapter import LoadedModel, ModelAdapter
from pronounlab.progress import track

#: `head` is the output projection's input, in which a layer's heads stand side by side.
Activation = Literal["residual", "attention_output", "mlp_output", "head"]
#: To mix a pair's attention takes three rows of a batch: the base, the source and their mix.
ROWS_PER_PAIR = 3


def hooked_at(model: ModelAdapter, component: Activation, hooks: Mapping[int, Hook]) -> AbstractContextManager[None]:
    """Give each layer's hook the component, as [batch, tokens, size].

    A sublayer's output is what it adds to the residual stream.
    """
    if component == "head":
        return hooked(inputs={model.head_projection(layer): hook for layer, hook in hooks.items()})
    if component == "residual":
        return hooked(outputs={model.block(layer): hook for layer, hook in hooks.items()})
    return hooked(outputs={model.sublayer_end(layer, component): hook for layer, hook in hooks.items()})


@retry_on_out_of_memory
def read_sites(
    model: LoadedModel, queries: Sequence[Query], component: Activation = "head", layers: Sequence[int] = ()
) -> dict[int, Tensor]:
    """Return the component at each query's site, as [queries, size] for each of `layers`, or of all."""
    layers = layers or range(model.layers)
    sequences = [query.up_to_site for query in queries]
    tree = PrefixTree(sequences)
    site_nodes = tree.last_nodes(sequences)
    # What follows the heads in the last block is skipped, unless the component lies there.
    read = NOTHING if component == "head" else None

    cache = ActivationCache(site_nodes)
    passes = TreeForward(model, tree, last=max(layers))
    for batch in passes.batches("recording"):
        hooks = {layer: cache.hook(layer, batch) for layer in layers}
        with hooked_at(model, component, hooks):
            passes.run(batch, read)
    return {layer: cache.get(layer, site_nodes)[0] for layer in layers}


@retry_on_out_of_memory
@torch.no_grad()
def attend_as_sources(model: LoadedModel, bases: Sequence[Query], sources: Sequence[Query]) -> dict[int, Tensor]:
    """Return each head's output at the base's site, were its attention weights the source's.

    That is softmax(q_source K_source^T) V_base, as [queries, heads * head size] for each layer. The
    weights fall on the base's values, so both must have their site at the same token.
    """
    # A pair of texts runs once, and serves all of its sites.
    query_pairs = [(base.context, source.context) for base, source in zip(bases, sources, strict=True)]
    pairs = list(dict.fromkeys(query_pairs))
    numbers = {pair: number for number, pair in enumerate(pairs)}
    pair_of_query = np.array([numbers[pair] for pair in query_pairs])

    sites = np.array([base.site for base in bases])
    length = sites.max() + 1
    pairs_per_pass = max(1, model.tokens_per_batch // (ROWS_PER_PAIR * length))

    parts = []
    places = []
    for start in track(range(0, len(pairs), pairs_per_pass), "attention weights"):
        stop = start + pairs_per_pass
        # Each text is cut or filled up to one length. What follows a site cannot affect it.
        base_tokens = np.array([np.resize(base, length) for base, _ in pairs[start:stop]])
        source_tokens = np.array([np.resize(source, length) for _, source in pairs[start:stop]])
        queries = np.flatnonzero((start <= pair_of_query) & (pair_of_query < stop))
        flat_sites = (pair_of_query[queries] - start) * length + sites[queries]
        parts.append(mix_attention(model, base_tokens, source_tokens, flat_sites))
        places.append(queries)

    outputs = {}
    for layer in range(model.layers):
        outputs[layer] = in_order([part[layer] for part in parts], places)
    return outputs


def mix_attention(
    model: LoadedModel, base_tokens: np.ndarray, source_tokens: np.ndarray, flat_sites: np.ndarray
) -> dict[int, Tensor]:
    """Return, by layer, the heads' outputs from the sources' weights and the bases' values.

    The tokens are [pairs, length], and `flat_sites` index both axes together. The batch has the
    bases, the sources, and a second copy of the sources. In each layer, that copy attends with the
    bases' values. Once its heads' outputs are read, it gets the sources' back, and goes on as they do.
    """
    pair_count, length = base_tokens.shape
    base_rows = slice(0, pair_count)
    source_rows = slice(pair_count, 2 * pair_count)
    plain_rows = slice(0, 2 * pair_count)
    mixed_rows = slice(2 * pair_count, None)

    positions = np.tile(np.arange(length), (ROWS_PER_PAIR * pair_count, 1))
    layout = PassLayout(
        tokens=np.concatenate([base_tokens, source_tokens, source_tokens]),
        positions=positions,
        seen_by=np.stack([positions, np.full_like(positions, length)]),  # from its own token to the end
    )
    outputs = {}

    def lend_values(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return keys, torch.cat([values[plain_rows], values[base_rows]])

    def read_and_restore(layer: int, heads: Tensor) -> Tensor:
        outputs[layer] = take(heads[mixed_rows].flatten(0, 1), 0, flat_sites)
        return torch.cat([heads[plain_rows], heads[source_rows]])

    hooks = {layer: partial(read_and_restore, layer) for layer in range(model.layers)}
    with hooked_at(model, "head", hooks):
        forward(model, layout, lend_values)
    return outputs
