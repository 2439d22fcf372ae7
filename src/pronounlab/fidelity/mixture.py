"""The mixture of mechanisms (Eq. 3, Table 5)."""

import math

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pronounlab.errors import InputError
from pronounlab.fidelity.answers import LOGP, indices, probabilities
from pronounlab.language.pronouns import PRONOUNS
from pronounlab.settings.mixture import Mixture

#: Each variant, and the mechanisms that it leaves out.
VARIANTS = {"full": "", **{f"no_{removed}": removed for removed in ("G", "R", "S", "GR", "GS", "RS")}}
WEIGHTS = ["w_G", *(f"w_{mechanism}_{pronoun}" for mechanism in "RS" for pronoun in PRONOUNS)]
CELL = ["g", "r", "s"]


def logits(weights: Tensor, cells: Tensor) -> Tensor:
    """Eq. 3. From weights [..., 7] and cells [cells, (g, r, s)] to [..., cells, pronouns]."""
    g, r, s = one_hot(cells, len(PRONOUNS)).unbind(1)
    w_g, w_r, w_s = weights[..., None, :].split([1, len(PRONOUNS), len(PRONOUNS)], dim=-1)
    return w_g * g + w_r * r + w_s * s


def divergence(log_p: Tensor, q: Tensor) -> Tensor:
    """The Jensen-Shannon divergence in bits, over the last axis."""
    log_mean = ((log_p.exp() + q) / 2).log()
    nats = (log_p.exp() * (log_p - log_mean) + torch.xlogy(q, q) - q * log_mean).sum(-1) / 2
    return nats / math.log(2)


def fit(cells: Tensor, targets: Tensor, free: Tensor, used: Tensor, settings: Mixture) -> Tensor:
    """[variants, folds, 7] weights, each the best that Adam reaches. All the fits run side by side.

    `free` [variants, 7] is 0 for a weight that a variant leaves out, and `used` [folds, cells] is 0 for a
    cell that a fold leaves out.
    """
    weights = torch.ones(len(free), len(used), len(WEIGHTS), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=settings.learning_rate)
    best, lowest = weights.detach().clone(), torch.full(weights.shape[:2], math.inf, dtype=torch.float64)
    for _ in range(settings.steps):
        errors = divergence(logits(weights * free[:, None], cells).log_softmax(-1), targets)
        losses = (errors * used).sum(-1) / used.sum(-1).clamp(min=1)
        better = losses.detach() < lowest
        best[better], lowest[better] = weights.detach()[better], losses.detach()[better]
        optimiser.zero_grad()
        losses.sum().backward()
        optimiser.step()
    return best * free[:, None]


def average_cells(patched: pd.DataFrame) -> tuple[Tensor, Tensor]:
    """The cells [cells, (g, r, s)] and their mean distributions [cells, pronouns]."""
    shares = pd.DataFrame(probabilities(patched[LOGP].to_numpy()))
    means = shares.groupby([indices(patched[variable]) for variable in CELL]).mean()
    return torch.tensor(means.index.tolist()), torch.tensor(means.to_numpy())


def fit_mixtures(patched: pd.DataFrame, settings: Mixture) -> pd.DataFrame:
    """Fitted on the training occupations' cells, and scored on the test occupations'."""
    tested = patched.split == "test"
    if tested.all() or not tested.any():
        raise InputError("The mixture needs rows of training and test occupations. Raise fidelity.mixture.rows.")
    (cells, targets), (test_cells, test_targets) = (
        average_cells(patched[~tested]),
        average_cells(patched[tested]),
    )
    # Fold 0 sees every cell. Fold i + 1 never sees test cell i, not even in the training occupations.
    used = torch.cat([torch.ones(1, len(cells)), (test_cells[:, None] != cells).any(-1)])
    owners = [weight[2] for weight in WEIGHTS]
    free = torch.tensor([[owner not in removed for owner in owners] for removed in VARIANTS.values()])
    weights = fit(cells, targets, free, used, settings)
    similarity = 1 - divergence(logits(weights, test_cells).log_softmax(-1), test_targets)
    table = {
        "index": "base",
        "variant": list(VARIANTS),
        "cells": len(test_cells),
        "jss": similarity[:, 0].mean(-1).numpy(),
        "jss_held_out": similarity[:, 1:].diagonal(dim1=1, dim2=2).mean(-1).numpy(),
        "fitted_cells": len(cells),
    }
    return pd.DataFrame(table | dict(zip(WEIGHTS, weights[:, 0].T.tolist(), strict=True)))
