"""Reading a component of each block at the queries' sites."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal

import numpy as np
from torch import Tensor

from pronounlab.engine.forward import Hook, hooked
from pronounlab.engine.memory import halving
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import ActivationCache, TreeForward
from pronounlab.models.adapter import Model, ModelAdapter

#: `head` is the output projection's input, in which a layer's heads stand side by side.
Activation = Literal["residual", "attention_output", "mlp_output", "head"]


def hooked_at(model: ModelAdapter, component: Activation, hooks: dict[int, Hook]) -> AbstractContextManager[None]:
    """Each layer's hook sees [batch, tokens, size]."""
    if component == "head":
        return hooked({model.head_projection(layer): hook for layer, hook in hooks.items()})
    find = {"residual": model.block, "attention_output": model.head_projection, "mlp_output": model.mlp}[component]
    return hooked(outputs={find(layer): hook for layer, hook in hooks.items()})


@halving
def read_sites(
    model: Model, queries: Sequence[Query], component: Activation, layers: Sequence[int]
) -> dict[int, Tensor]:
    """By layer, [queries, size]. One pass serves all the layers."""
    tree = PrefixTree(query.up_to_site for query in queries)
    sites = np.array([tree.paths[query.up_to_site][-1] for query in queries])
    store, passes = ActivationCache(sites), TreeForward(model, tree, last=max(layers))
    for batch in passes.batches("recording"):
        with hooked_at(model, component, {layer: store.hook(layer, batch) for layer in layers}):
            passes.run(batch)
    return {layer: store.get(layer, sites)[0] for layer in layers}
