"""Patching and ablating attention heads at the last token."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pronounlab.model.anatomy import Model
from pronounlab.model.forward import Hook, hooked
from pronounlab.model.memory import halving
from pronounlab.model.recording import recordings
from pronounlab.model.scoring import finite
from pronounlab.model.tokens import Query
from pronounlab.model.tree import Tree
from pronounlab.model.walk import NOTHING, Shelf, Walk
from pronounlab.progress import Progress


@halving
def head_outputs(model: Model, queries: Sequence[Query]) -> list[Tensor]:
    """Per layer, [queries, heads * head size]: the output projection's input at each site."""
    tree = Tree(query.up_to_site for query in queries)
    sites = np.array([tree.paths[query.up_to_site][-1] for query in queries])
    shelf, walk = Shelf(sites), Walk(model, tree)
    for batch in walk.batches("recording"):
        with hooked({model.head_projection(layer): shelf.hook(layer, batch) for layer in range(model.layers)}):
            walk.run(batch, NOTHING)
    return [shelf.get(layer, sites)[0] for layer in range(model.layers)]


@halving
@torch.no_grad()
def replace_heads(
    model: Model, queries: Sequence[Query], variants: np.ndarray, outputs: Sequence[Tensor] | None = None
) -> np.ndarray:
    """[variants, queries, options] log-probabilities.

    `variants` is [variants, layers, heads], and marks the heads that get `outputs` at the site, or zeros.
    Each variant runs only from its lowest marked layer up.
    """
    marked = np.asarray(variants.any(axis=2))
    lowest = np.where(marked.any(axis=1), marked.argmax(axis=1), model.layers - 1)
    scores = np.empty((len(variants), len(queries), len(queries[0].options)))
    progress = Progress("heads", int((model.layers - lowest).sum()) * len(queries))
    for stretch, recording in recordings(model, queries, (np.unique(lowest) - 1).tolist()):
        for start in np.unique(lowest).tolist():
            grid = np.meshgrid(np.flatnonzero(lowest == start), np.arange(len(stretch)))
            all_variants, all_rows = (axis.ravel() for axis in grid)
            for indices, pack in recording.packs(all_rows):
                variant, rows = all_variants[indices], stretch[all_rows[indices]]
                hooks = {
                    model.head_projection(layer): _replace(
                        pack.sites,
                        variants[variant, layer],
                        None if outputs is None else outputs[layer][rows],
                    )
                    for layer in np.flatnonzero(marked[variant].any(axis=0)).tolist()
                }
                with hooked(hooks):
                    scores[variant, rows] = pack.resume(start - 1).cpu().numpy()
                progress.advance((model.layers - start) * len(rows))
    return finite(model, scores)


def _replace(sites: np.ndarray, heads: np.ndarray, outputs: Tensor | None) -> Hook:
    def hook(x: Tensor) -> Tensor:
        chosen = torch.as_tensor(heads, device=x.device).repeat_interleave(x.shape[-1] // heads.shape[1], dim=1)
        x[0, sites] = torch.where(chosen, 0.0 if outputs is None else outputs, x[0, sites])
        return x

    return hook
