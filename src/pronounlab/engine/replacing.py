"""Patching and ablating the heads, or the attention's or the MLP's output, at the queries' sites."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, send, take
from pronounlab.engine.forward import EMBEDDINGS, Hook
from pronounlab.engine.memory import halving
from pronounlab.engine.ragged import ranges
from pronounlab.engine.recording import Recording, recordings
from pronounlab.engine.scoring import finite
from pronounlab.engine.sites import Activation, hooked_at
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress

PASSES_HELD = 16  # the residual streams that wait between two blocks fill about this many passes


@halving
@torch.no_grad()
def replace_sites(
    model: LoadedModel,
    queries: Sequence[Query],
    variants: np.ndarray,
    outputs: Mapping[int, Tensor] | None = None,
    component: Activation = "head",
    recorded: Recording | None = None,
) -> np.ndarray:
    """[variants, queries, options] log-probabilities.

    `variants` is [variants, layers, heads], and marks the heads that get `outputs` at the site, or zeros.
    Variants that mark the same heads up to some layer are one run up to there. Any other component is like a
    single head. `recorded` is a recording of all the queries at EMBEDDINGS, if the caller has one.
    """
    forks, runs = [], np.zeros(len(variants), int)
    for layer in range(model.layers):
        distinct, runs = np.unique(np.column_stack([runs, variants[:, layer]]), axis=0, return_inverse=True)
        forks.append(Fork(distinct[:, 0], distinct[:, 1:].astype(bool)))
    progress, scores = Progress("patching", sum(len(fork.parents) for fork in forks) * len(queries)), []
    for chunk, recording in from_embeddings(model, queries, recorded):
        groups = -(-len(variants) * len(recording.suffix.values) // (PASSES_HELD * model.tokens_per_batch))
        for rows in np.array_split(np.arange(len(chunk)), min(groups, len(chunk))):
            own = outputs and {layer: take(output, 0, chunk[rows]) for layer, output in outputs.items()}
            scores.append(_climb(recording, rows, forks, own, component, progress))
    return finite(model, torch.cat(scores, dim=1).cpu().double().numpy()[runs])


def from_embeddings(
    model: LoadedModel, queries: Sequence[Query], recorded: Recording | None
) -> Iterable[tuple[np.ndarray, Recording]]:
    fits = recorded is not None and recorded.nbytes <= model.budget
    return [(np.arange(len(queries)), recorded)] if recorded and fits else recordings(model, queries, [EMBEDDINGS])


class Fork(NamedTuple):
    """The distinct runs through one block."""

    parents: np.ndarray  # [runs]: the run through the block below that each continues
    heads: np.ndarray  # [runs, heads]: those that it replaces


def _climb(
    recording: Recording,
    rows: np.ndarray,
    forks: Sequence[Fork],
    outputs: Mapping[int, Tensor] | None,
    component: Activation,
    progress: Progress,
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
            own = take(outputs[layer], 0, row) if outputs and layer in outputs else None
            with hooked_at(model, component, {layer: _replace(batch.sites, fork.heads[run], own)}):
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
