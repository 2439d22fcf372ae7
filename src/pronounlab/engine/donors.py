"""Reading the donors' activations in the passes that record their bases.

A donor is a query whose activation is patched into a base. The two mostly begin alike, and in one prefix tree that
beginning runs once.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pronounlab.engine.devices import until_it_fits
from pronounlab.engine.recording import Caches, Recording
from pronounlab.engine.sites import HEAD_INPUTS, Activation, hooked_at
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward


def record_with_donors(recording: Recording, component: Activation, layers: Sequence[int]) -> dict[int, Tensor] | None:
    """Make a recording at EMBEDDINGS, and return the component at its sources' sites, [rows, size] for each layer.

    Returns None, and records nothing, where the sources are better read alone:

    - if they need not reach the last block, as the bases must;
    - for a head's inputs, which depend on the base's site too;
    - if the recording does not fit the memory budget.
    """
    model = recording.model
    if max(layers) < model.layers - 1 or component in HEAD_INPUTS:
        return None

    def attempt() -> dict[int, Tensor] | None:
        return _record(recording, component, layers) if recording.nbytes <= model.budget else None

    return until_it_fits(model, attempt)


def _record(recording: Recording, component: Activation, layers: Sequence[int]) -> dict[int, Tensor]:
    tree = recording.tree
    source_nodes = tree.with_ancestors(np.unique(recording.source_sites))
    # What follows the heads in the last block is skipped, unless the component lies there.
    read = NOTHING if component == "head" else None

    at_sites = ActivationCache(recording.source_sites)
    caches = Caches(ActivationCache(recording.residual_nodes), ActivationCache(recording.prefix_nodes))
    passes = TreeForward(recording.model, tree)
    for batch in passes.batches("recording", np.union1d(recording.prefix_nodes, source_nodes)):
        with hooked_at(recording.model, component, {layer: at_sites.hook(layer, batch) for layer in layers}):
            passes.run(batch, read)
        caches.keys_and_values.put_keys_and_values(passes, batch)
    recording.caches = caches
    return {layer: at_sites.get(layer, recording.source_sites)[0] for layer in layers}
