"""Patching and ablating the heads, or the attention's or the MLP's output, at the queries' sites.

A query is a context, the options that may follow it, and a site: the one token of the context at
which anything is replaced. Only its suffix, the tokens from the site on, has to run again. A head's
output is its part of the input to the attention's output projection.

A variant is a set of heads to replace. Variants that replace the same heads up to some layer are
one run up to there. So all variants climb the model together, a block at a time, and fork where
they first differ. With two heads in each of two layers, and an x for one that is replaced:

    variant    layer 0    layer 1    run through block 0    run through block 1
    a          . .        . x        0                      0
    b          . .        x .        0                      1
    c          x .        . .        1                      2
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, retry_on_out_of_memory, send, take
from pronounlab.engine.forward import EMBEDDINGS, Hook
from pronounlab.engine.ragged import find_starts, ranges
from pronounlab.engine.recording import Recording, recordings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.sites import Activation, hooked_at
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress

#: The residual streams that wait between two blocks fill about this many passes.
PASSES_HELD = 16


class Fork(NamedTuple):
    """Lists the distinct runs through one block."""

    parents: np.ndarray  # [runs]: the run through the block below that each continues
    heads: np.ndarray  # [runs, heads]: those that it replaces


@retry_on_out_of_memory
@torch.no_grad()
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
    forks, run_of_variant = plan_forks(variants, model.layers)
    block_runs = sum(len(fork.parents) for fork in forks)
    progress = Progress("patching", block_runs * len(queries))
    if outputs is None:
        outputs = {}

    scores = []
    for chunk, recording in from_embeddings(model, queries, recorded):
        waiting_tokens = len(variants) * len(recording.suffix.values)
        group_count = math.ceil(waiting_tokens / (PASSES_HELD * model.tokens_per_batch))
        for rows in np.array_split(np.arange(len(chunk)), min(group_count, len(chunk))):
            row_outputs = {layer: take(output, 0, chunk[rows]) for layer, output in outputs.items()}
            scores.append(_climb(recording, rows, forks, row_outputs, component, progress))
    run_scores = torch.cat(scores, dim=1).cpu().double().numpy()
    return check_finite(model, run_scores[run_of_variant])


def from_embeddings(
    model: LoadedModel, queries: Sequence[Query], recorded: Recording | None
) -> Iterable[tuple[np.ndarray, Recording]]:
    """Return chunks of the queries' indices, each with its recording at EMBEDDINGS.

    If `recorded` is given and fits the memory budget, it serves all the queries as one chunk.
    """
    if recorded is not None and recorded.nbytes <= model.budget:
        return [(np.arange(len(queries)), recorded)]
    return recordings(model, queries, [EMBEDDINGS])


def plan_forks(variants: np.ndarray, layers: int) -> tuple[list[Fork], np.ndarray]:
    """Return the distinct runs through each block, and each variant's run through the last."""
    forks = []
    run_of_variant = np.zeros(len(variants), int)
    for layer in range(layers):
        parent_and_heads = np.column_stack([run_of_variant, variants[:, layer]])
        runs, run_of_variant = np.unique(parent_and_heads, axis=0, return_inverse=True)
        forks.append(Fork(parents=runs[:, 0], heads=runs[:, 1:].astype(bool)))
    return forks, run_of_variant


def _climb(
    recording: Recording,
    rows: np.ndarray,
    forks: Sequence[Fork],
    outputs: Mapping[int, Tensor],
    component: Activation,
    progress: Progress,
) -> Tensor:
    """Take all runs of the recording's `rows` through one block at a time.

    `outputs` has, by layer, the replacements for just these rows, [rows, heads * head size].
    Returns [the last fork's runs, rows, options] log-probabilities.
    """
    model = recording.model
    suffix_lengths = recording.suffix.lengths[rows]

    def run_block(layer: int, below: Tensor | None) -> Tensor:
        """Return the block's output, [runs * tokens, width], or the last one's [runs * rows, options]."""
        fork = forks[layer]
        is_last = layer == model.layers - 1
        # Every run takes every row. Here, a row goes by its index in `rows`.
        all_runs, all_rows = np.divmod(np.arange(len(fork.parents) * len(rows)), len(rows))

        results = []
        places = []
        for indices, batch in recording.batches(rows[all_rows]):
            batch_runs = all_runs[indices]
            batch_rows = all_rows[indices]
            residual = None
            if below is not None:
                parent_tokens = locate_tokens(fork.parents[batch_runs], batch_rows, suffix_lengths)
                residual = take(below, 0, parent_tokens)[None]
            replacements = take(outputs[layer], 0, batch_rows) if layer in outputs else None
            hook = replace_heads(batch.sites, fork.heads[batch_runs], replacements)

            with hooked_at(model, component, {layer: hook}):
                if is_last:
                    results.append(batch.finish(layer - 1, residual))
                    places.append(indices)
                else:
                    results.append(batch.advance(layer, residual)[0])
                    places.append(locate_tokens(batch_runs, batch_rows, suffix_lengths))
            progress.advance(len(indices))
        return in_order(results, places)

    output = run_block(0, below=None)
    for layer in range(1, model.layers):
        output = run_block(layer, below=output)
    return output.view(-1, len(rows), recording.option_count)


def locate_tokens(runs: np.ndarray, rows: np.ndarray, suffix_lengths: np.ndarray) -> np.ndarray:
    """Return where the tokens of each (runs[i], rows[i]) stand in a block's output.

    That is ordered by run and then by row. If the rows have 2 and 3 tokens, a run has 5, and so row
    1 of run 1 is at [7, 8, 9].
    """
    starts = runs * suffix_lengths.sum() + find_starts(suffix_lengths)[rows]
    places, _ = ranges(starts, suffix_lengths[rows])
    return places


def replace_heads(sites: Tensor, heads: np.ndarray, replacements: Tensor | None) -> Hook:
    """Return a hook that overwrites the marked `heads`, [rows, heads], at each row's site.

    They get their part of `replacements`, [rows, heads * head size], or else zeros.
    """

    def hook(activations: Tensor) -> Tensor:
        head_size = activations.shape[-1] // heads.shape[1]
        is_replaced = send(heads, activations.device).repeat_interleave(head_size, dim=1)
        places = sites.to(activations.device)
        unchanged = activations[0].index_select(0, places)
        replaced = torch.where(is_replaced, 0.0 if replacements is None else replacements, unchanged)
        return activations.index_copy_(1, places, replaced[None])

    return hook
