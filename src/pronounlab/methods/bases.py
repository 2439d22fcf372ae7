"""Subspaces of a few dimensions: their start by PCA, and the choice of their size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.methods.recovery import NATS

WITHIN = 0.02  # of the best size's IIA
CARRIED = 0.9  # of its effect


def principal_directions(differences: Tensor, most: int) -> Tensor:
    """[width, at most `most`]: the top right singular vectors of [pairs, width], which is not centred.

    They come from the smaller Gram matrix. A direction along which no pair differs is left out, unless all are such.
    """
    x = differences.double()
    squares, vectors = torch.linalg.eigh(x @ x.T if (wide := len(x) < x.shape[1]) else x.T @ x)
    rank = int((squares > 1e-10 * squares[-1].clamp(min=1e-10)).sum())
    if not rank:
        return torch.eye(x.shape[1], 1, device=x.device)
    top = vectors.flip(1)[:, : min(most, rank)]
    top = torch.nn.functional.normalize(x.T @ top, dim=0) if wide else top
    return torch.as_tensor(top * top.gather(0, top.abs().argmax(0)[None]).sign()).float()


def choose_size(answers: Sequence[pd.DataFrame]) -> int:
    """An index in the validation answers of rising sizes: the first whose IIA is within 0.02 of the best.

    Where the label rarely wins, all sizes tie in IIA. So it must also carry most of the effect that any size does,
    as far as the whole vector has that too.
    """
    iia = np.array([own.hit_subspace.mean() for own in answers])
    effects = np.array([(own.margin_subspace - own.margin_none).mean() for own in answers])
    wanted = min(effects.max(), (answers[0].margin_full - answers[0].margin_none).mean())
    carries = (effects >= CARRIED * wanted) | (wanted < NATS)
    return int((carries & (iia >= iia[carries].max() - WITHIN - 1e-9)).argmax())
