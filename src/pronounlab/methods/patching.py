"""Interchange of the whole residual vector."""

from collections.abc import Sequence

import numpy as np
import torch

from pronounlab.engine.devices import in_order
from pronounlab.engine.memory import halving
from pronounlab.engine.recording import recordings, take_source
from pronounlab.engine.scoring import finite
from pronounlab.engine.tokens import Query
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress


@halving
@torch.no_grad()
def patch_vector(
    model: LoadedModel, bases: Sequence[Query], sources: Sequence[Query], layers: Sequence[int], unpatched: bool = False
) -> np.ndarray:
    """[layers, rows, options] log-probabilities, with the source's whole vector at one layer at a time.

    With `unpatched`, those with no patch come first.
    """
    progress, rows, scores = Progress("patching", len(bases)), [], []
    for chunk, recording in recordings(model, bases, layers, sources):
        for indices, batch in recording.batches(np.arange(len(chunk))):
            plain = [batch.resume(max(layers))] if unpatched else []
            rows.append(chunk[indices])
            scores.append(torch.stack([*plain, *(batch.resume(layer, take_source) for layer in layers)]))
            progress.advance(len(indices))
    return finite(model, in_order(scores, rows, 1).cpu().double().numpy())
