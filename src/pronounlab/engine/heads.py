"""Patching and ablating attention heads at the last token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, send, take
from pronounlab.engine.forward import EMBEDDINGS, Hook, hooked
from pronounlab.engine.memory import halving
from pronounlab.engine.ragged import ranges
from pronounlab.engine.recording import Recording, recordings
from pronounlab.engine.scoring import finite
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.models.adapter import Model
from pronounlab.progress import Progress

PASSES_HELD = 16  # the residual streams that wait between two blocks fill about this many passes


@halving
def head_outputs(model: Model, queries: Sequence[Query]) -> list[Tensor]:
    """Per layer, [queries, heads * head size]: the output projection's input at each site."""
    tree = PrefixTree(query.up_to_site for query in queries)
    sites = np.array([tree.paths[query.up_to_site][-1] for query in queries])
    store, passes = ActivationCache(sites), TreeForward(model, tree)
    for batch in passes.batches("recording"):
        with hooked({model.head_projection(layer): store.hook(layer, batch) for layer in range(model.layers)}):
            passes.run(batch, NOTHING)
    return [store.get(layer, sites)[0] for layer in range(model.layers)]


@halving
@torch.no_grad()
def replace_heads(
    model: Model, queries: Sequence[Query], variants: np.ndarray, outputs: Sequence[Tensor] | None = None
) -> np.ndarray:
    """[variants, queries, options] log-probabilities.

    `variants` is [variants, layers, heads], and marks the heads that get `outputs` at the site, or zeros.
    Variants that mark the same heads up to some layer are one run up to there.
    """
    forks, runs = [], np.zeros(len(variants), int)
    for layer in range(model.layers):
        distinct, runs = np.unique(np.column_stack([runs, variants[:, layer]]), axis=0, return_inverse=True)
        forks.append(Fork(distinct[:, 0], distinct[:, 1:].astype(bool)))
    progress, scores = Progress("heads", sum(len(fork.parents) for fork in forks) * len(queries)), []
    for chunk, recording in recordings(model, queries, [EMBEDDINGS]):
        groups = -(-len(variants) * len(recording.suffix.values) // (PASSES_HELD * model.tokens_per_batch))
        for rows in np.array_split(np.arange(len(chunk)), min(groups, len(chunk))):
            own = None if outputs is None else [take(output, 0, chunk[rows]) for output in outputs]
            scores.append(_climb(recording, rows, forks, own, progress))
    return finite(model, torch.cat(scores, dim=1).cpu().double().numpy()[runs])


class Fork(NamedTuple):
    """The distinct runs through one block."""

    parents: np.ndarray  # [runs]: the run through the block below that each continues
    heads: np.ndarray  # [runs, heads]: those that it replaces


def _climb(
    recording: Recording, rows: np.ndarray, forks: Sequence[Fork], outputs: Sequence[Tensor] | None, progress: Progress
) -> Tensor:
    """[the last fork's runs, rows, options] log-probabilities, by taking all runs through one block at a time."""
    model, lengths = recording.model, recording.suffix.lengths[rows]

    def tokens(run: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Their places among all tokens of one fork, which stand by run and then by row."""
        return ranges(run * lengths.sum() + (lengths.cumsum() - lengths)[row], lengths[row])[0]

    below = None
    for layer, fork in enumerate(forks):
        is_last, places, results = layer == model.layers - 1, [], []
        all_runs, all_rows = np.divmod(np.arange(len(fork.parents) * len(rows)), len(rows))
        for indices, batch in recording.batches(rows[all_rows]):
            run, row = all_runs[indices], all_rows[indices]
            residual = None if below is None else take(below, 0, tokens(fork.parents[run], row))[None]
            hook = _replace(batch.sites, fork.heads[run], None if outputs is None else take(outputs[layer], 0, row))
            with hooked({model.head_projection(layer): hook}):
                results.append(batch.finish(layer - 1, residual) if is_last else batch.advance(layer, residual)[0])
            places.append(indices if is_last else tokens(run, row))
            progress.advance(len(indices))
        below = in_order(results, places)
    return torch.as_tensor(below).view(-1, len(rows), recording.options)


def _replace(sites: Tensor, heads: np.ndarray, outputs: Tensor | None) -> Hook:
    def hook(x: Tensor) -> Tensor:
        chosen = send(heads, x.device).repeat_interleave(x.shape[-1] // heads.shape[1], dim=1)
        places = sites.to(x.device)
        replaced = torch.where(chosen, 0.0 if outputs is None else outputs, x[0].index_select(0, places))
        return x.index_copy_(1, places, replaced[None])

    return hook
