"""Patching several sites in one run, at any layers, tokens and components.

A row is a base query, which is patched, and the source whose activations it gets. A *write* overwrites one component
of one layer, at some tokens of every row's base.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import in_order, retry_on_out_of_memory, send, take
from pronounlab.engine.forward import EMBEDDINGS, Hook
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.recording import recordings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.sites import ROWS_PER_PAIR, Activation, hooked_at, mix_attention
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress


class Write(NamedTuple):
    """Says what replaces one component of one layer."""

    component: Activation
    layer: int
    heads: np.ndarray  # [heads], true for those that are replaced. Any other component counts as one head.
    tokens: Ragged  # each row's indices in its base, in ascending order
    vectors: Tensor  # [all rows' tokens, size]


@retry_on_out_of_memory
@torch.no_grad()
def write_together(model: LoadedModel, bases: Sequence[Query], writes: Sequence[Write]) -> np.ndarray:
    """Return [2, rows, options] log-probabilities: without any write, and with all of them.

    Where two writes overlap, the later one holds.
    """
    first_tokens = np.min([write.tokens.values[write.tokens.starts] for write in writes], axis=0)
    queries = [base._replace(site=int(token)) for base, token in zip(bases, first_tokens, strict=True)]
    progress = Progress("patching", len(queries))

    scores = []
    places = []
    for chunk, recording in recordings(model, queries, [EMBEDDINGS]):
        for indices, batch in recording.batches(np.arange(len(chunk))):
            rows = chunk[indices]
            unpatched = batch.finish(EMBEDDINGS, None)
            origins = batch.sites.cpu().numpy() - first_tokens[rows]
            with _writing(model, writes, rows, origins):
                patched = batch.finish(EMBEDDINGS, None)
            scores.append(torch.stack([unpatched, patched]))
            places.append(rows)
            progress.advance(len(rows))
    return check_finite(model, in_order(scores, places, 1).cpu().double().numpy())


@retry_on_out_of_memory
@torch.no_grad()
def attend_after_writes(
    model: LoadedModel,
    bases: Sequence[Query],
    sources: Sequence[Query],
    writes: Sequence[Write],
    layer: int,
    tokens: Ragged,
) -> Tensor:
    """Return a layer's heads' outputs at each row's `tokens`, [all rows' tokens, heads * head size].

    They are softmax(q_source K_source^T) V_base, with the base's values as the `writes` to lower layers leave them.
    """
    lower_writes = [write for write in writes if write.layer < layer]
    length = max(len(base.context) for base in bases)
    rows_per_pass = max(1, model.tokens_per_batch // (ROWS_PER_PAIR * length))

    outputs = []
    for start in range(0, len(bases), rows_per_pass):
        rows = np.arange(start, min(start + rows_per_pass, len(bases)))
        # Each text is cut or filled up to one length. What follows a token cannot affect it.
        base_tokens = np.array([np.resize(bases[row].context, length) for row in rows.tolist()])
        source_tokens = np.array([np.resize(sources[row].context, length) for row in rows.tolist()])
        origins = np.arange(len(rows)) * length  # the bases come first in the batch
        indices, owners = tokens.take(rows)
        with _writing(model, lower_writes, rows, origins):
            outputs.append(mix_attention(model, base_tokens, source_tokens, origins[owners] + indices)[layer])
    return torch.cat(outputs)


@contextmanager
def _writing(model: LoadedModel, writes: Sequence[Write], rows: np.ndarray, origins: np.ndarray) -> Iterator[None]:
    """Apply the writes to a pass over these rows, in whose flattened tokens token t of rows[i] is at origins[i] + t."""
    with ExitStack() as stack:
        for write in writes:
            entries, owners = write.tokens.locate(rows)
            places = origins[owners] + write.tokens.values[entries]
            hook = _overwrite(places, write.heads, take(write.vectors, 0, entries))
            stack.enter_context(hooked_at(model, write.component, {write.layer: hook}))
        yield


def _overwrite(places: np.ndarray, heads: np.ndarray, vectors: Tensor) -> Hook:
    """Return a hook that gives the marked `heads` their part of `vectors`, [places, size], at these places."""

    def hook(activations: Tensor) -> Tensor:
        flat = activations.flatten(0, 1)
        indices = send(places, flat.device)
        is_replaced = send(heads, flat.device).repeat_interleave(flat.shape[1] // len(heads))
        replaced = torch.where(is_replaced, vectors.to(flat), flat.index_select(0, indices))
        return flat.index_copy(0, indices, replaced).view_as(activations)

    return hook
