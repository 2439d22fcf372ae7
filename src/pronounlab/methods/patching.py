"""Interchange the whole residual vector: at the site, the base's vector h becomes the source's."""

from collections.abc import Sequence

import numpy as np
import torch

from pronounlab.engine.devices import in_order, retry_on_out_of_memory
from pronounlab.engine.recording import recordings, take_source
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress


@retry_on_out_of_memory
@torch.no_grad()
def patch_vector(
    model: LoadedModel, bases: Sequence[Query], sources: Sequence[Query], layers: Sequence[int], unpatched: bool = False
) -> np.ndarray:
    """Patch each source's whole vector into its base, at one layer at a time.

    The result is [layers, rows, options] log-probabilities. With `unpatched` it is [1 + layers, rows, options],
    and begins with those under no patch.
    """
    progress = Progress("patching", len(bases))
    batch_rows = []
    batch_scores = []
    for chunk_rows, recording in recordings(model, bases, layers, sources):
        for indices, batch in recording.batches(np.arange(len(chunk_rows))):
            runs = [batch.resume(max(layers))] if unpatched else []
            runs += [batch.resume(layer, take_source) for layer in layers]
            batch_rows.append(chunk_rows[indices])
            batch_scores.append(torch.stack(runs))
            progress.advance(len(indices))
    scores = in_order(batch_scores, batch_rows, 1)
    return check_finite(model, scores.cpu().double().numpy())
