"""Reading a component of each block at the queries' sites.

A head's query, key and value are its *inputs*. They depend on two things alone: the block's input at their token, and
that token's index, by which many architectures rotate queries and keys. A patch brings the first from the donor and
keeps the base's index. That equals patching them after any norm and before the rotation.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import Attend, PassLayout, intercepted
from pronounlab.engine.devices import in_order, retry_on_out_of_memory, take
from pronounlab.engine.forward import Hook, forward, hooked, without_past
from pronounlab.engine.sharing import fill_from_store
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel, ModelAdapter
from pronounlab.progress import track

HeadInput = Literal["query", "key", "value"]
#: `head` is the output projection's input. In it, and in the heads' inputs, a layer's heads stand side by side.
Activation = Literal["block_input", "residual", "attention_output", "mlp_output", "head", HeadInput]
HEAD_INPUTS: tuple[HeadInput, ...] = get_args(HeadInput)
#: The activations in which each head has a part of its own.
SPLIT_BY_HEAD = ("head", *HEAD_INPUTS)
#: To mix a pair's attention takes three rows of a batch: the base, the source and their mix.
ROWS_PER_PAIR = 3


def hooked_at(model: ModelAdapter, component: Activation, hooks: Mapping[int, Hook]) -> AbstractContextManager[None]:
    """Give each layer's hook the component, as [batch, tokens, size].

    A sublayer's output is what it adds to the residual stream. Queries and keys are already rotated by position.
    Heads that share a key or a value each have a copy. A changed one is seen within this pass only, and not cached.
    """
    if component == "block_input":
        return hooked(inputs={model.block(layer): hook for layer, hook in hooks.items()})
    if component == "head":
        return hooked(inputs={model.head_projection(layer): hook for layer, hook in hooks.items()})
    if component == "residual":
        return hooked(outputs={model.block(layer): hook for layer, hook in hooks.items()})
    if component in ("attention_output", "mlp_output"):
        return hooked(outputs={model.sublayer_end(layer, component): hook for layer, hook in hooks.items()})
    return intercepted(model, {layer: partial(_hook_head_input, component, hook) for layer, hook in hooks.items()})


def _hook_head_input(
    component: Activation, hook: Hook, attend: Attend, query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    """Attend, after the hook has seen and perhaps changed the new tokens' queries, keys or values."""
    _, heads, new_count, _ = query.shape
    group_size = heads // key.shape[1]
    if component != "query" and group_size > 1:
        key = key.repeat_interleave(group_size, dim=1)
        value = value.repeat_interleave(group_size, dim=1)

    inputs = {"query": query, "key": key, "value": value}
    past = inputs[component][:, :, :-new_count]
    new = inputs[component][:, :, -new_count:]
    # A hook may write in place, so it gets a copy.
    changed = hook(new.transpose(1, 2).clone(memory_format=torch.contiguous_format).flatten(2))
    if changed is not None:
        by_head = changed.unflatten(2, (heads, -1)).transpose(1, 2)
        inputs[component] = torch.cat([past, by_head], dim=2)
    return attend(*inputs.values())


def read_replacements(
    model: LoadedModel, bases: Sequence[Query], donors: Sequence[Query], component: Activation, layers: Sequence[int]
) -> dict[int, Tensor]:
    """Return what a patch from each donor writes at its base's site, as [queries, size] for each of `layers`."""
    if component in HEAD_INPUTS:
        return read_head_inputs(model, donors, component, layers, np.array([base.site for base in bases]))
    return read_sites(model, donors, component, layers)


@retry_on_out_of_memory
def read_head_inputs(
    model: LoadedModel, queries: Sequence[Query], component: Activation, layers: Sequence[int], positions: np.ndarray
) -> dict[int, Tensor]:
    """Return the heads' queries, keys or values at each query's site, rotated as for the token index positions[i].

    They are [queries, heads * head size] for each of `layers`. At the index 0 nothing is rotated.
    """
    block_inputs = read_sites(model, queries, "block_input", layers)
    head_inputs = {}
    for layer in list(block_inputs):
        head_inputs[layer] = project(model, layer, component, block_inputs.pop(layer), positions)
    return head_inputs


class _Projected(Exception):
    """Ends a pass as soon as the heads' inputs are known."""


@torch.no_grad()
def project(
    model: LoadedModel, layer: int, component: Activation, block_inputs: Tensor, positions: np.ndarray
) -> Tensor:
    """Return the queries, keys or values, [tokens, heads * head size], that a block makes of its inputs.

    `block_inputs` is [tokens, width], and `positions` has each token's index in its text.
    """
    parts = []

    def keep_and_stop(vectors: Tensor) -> None:
        parts.append(vectors[:, 0])
        raise _Projected

    def run(inputs: Tensor, layout: PassLayout) -> None:
        with (
            hooked_at(model, "block_input", {layer: lambda _: inputs[:, None]}),
            hooked_at(model, component, {layer: keep_and_stop}),
            suppress(_Projected),
        ):
            forward(model, layout, without_past, after=layer - 1, last=layer)
            raise InputError(
                f"{model.name} does not attend through transformers' attention interface, so its queries, keys and "
                "values cannot be reached. Use the component `head`."
            )

    for start in range(0, len(positions), model.tokens_per_batch):
        tokens = slice(start, start + model.tokens_per_batch)
        run(block_inputs[tokens], PassLayout.of_lone_tokens(positions[tokens]))
    return torch.cat(parts)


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
    read = None if component in ("residual", "attention_output", "mlp_output") else NOTHING

    cache = ActivationCache(site_nodes)
    nodes = fill_from_store(model, tree, cache, layers) if component == "residual" else None
    passes = TreeForward(model, tree, last=max(layers))
    for batch in passes.batches("recording", nodes):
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
