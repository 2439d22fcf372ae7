"""Patching and ablating the heads, or the attention's or the MLP's output, at the queries' sites.

A query is a context, the options that may follow it, and a site: the one token of the context at
which anything is replaced. Only its suffix, the tokens from the site on, has to run again. A head's
output is its part of the input to the attention's output projection.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.recording import Recording
from pronounlab.engine.sites import Activation
from pronounlab.engine.together import Reruns, Span, Write, one_each
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel


def replace_sites(
    model: LoadedModel,
    queries: Sequence[Query],
    variants: np.ndarray,
    outputs: Mapping[int, Tensor] | None = None,
    component: Activation = "head",
    recorded: Recording | None = None,
) -> np.ndarray:
    """Return the [variants, queries, options] log-probabilities, with each variant's heads replaced.

    An option's log-probability is the sum over its tokens, each normalised over the whole vocabulary.

    Args:
        variants: Marks the heads that are replaced at the site, as [variants, layers, heads].
        outputs: By layer, what replaces them, as [queries, heads * head size]. In a layer that has
            no entry, the marked heads are set to zero.
        component: `head`, `query`, `key` or `value`, or else `attention_output`, `mlp_output` or `residual`.
            The last three count as a layer's single head, so that `variants` is [variants, layers, 1]
            and each of `outputs` is [queries, width].
        recorded: A recording of all the queries at EMBEDDINGS, if the caller has one. It holds the
            keys and values of the tokens before the sites.
    """
    if outputs is None:
        outputs = {}
    sites = np.array([query.site for query in queries])
    every_head = np.ones(variants.shape[2], bool)
    zeros = torch.zeros(len(queries), 1, device=model.device)  # which broadcast to any size

    writes = []
    for layer in range(model.layers):
        writes.append(Write(component, layer, every_head, one_each(sites), outputs.get(layer, zeros)))
    return Reruns(model, queries, [Span(sites)], recorded=recorded).score(writes, variants)
