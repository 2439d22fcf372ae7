"""Fitting the mixture and its ablations."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.cells import Cells, gather_cells
from pronounlab.experiments.mixture.settings import LITTLE, Mixture
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import columns
from pronounlab.tasks.pronouns.sets import Pronouns

#: Each variant, and the terms that it has. P is a weight for each pronoun, whatever the cell.
VARIANTS = {
    "full": "GRS",
    **{f"no_{out}": "".join(term for term in "GRS" if term not in out) for out in ("G", "R", "S", "GR", "GS", "RS")},
    "uniform": "",
    "prior": "P",
}
INDEXINGS = ("base", "patched")


def run(job: Job, pronouns: list[str], mixture: Mixture, seed: int) -> None:
    rows = read_frame(job.input.patched)
    table = fit_mixtures(rows, Pronouns(pronouns), mixture, seed)
    job.write(table=table.assign(stereotype_share=rows.stereotype_share.iloc[0]))


def logits(weights: Tensor, cells: Tensor) -> Tensor:
    """Eq. 3, and the prior. From weights [..., 1 + 3 n] and cells [cells, (g, r, s)] to [..., cells, n pronouns].

    Without a distractor, r is n, which is no pronoun.
    """
    n = weights.shape[-1] // 3
    g, r, s = one_hot(cells, n + 1)[..., :n].unbind(1)
    w_g, w_r, w_s, prior = weights[..., None, :].split([1, n, n, n], dim=-1)
    return w_g * g + w_r * r + w_s * s + prior


def divergence(log_p: Tensor, q: Tensor) -> Tensor:
    """The Jensen-Shannon divergence in bits, over the last axis."""
    log_mean = ((log_p.exp() + q) / 2).log()
    nats = (log_p.exp() * (log_p - log_mean) + torch.xlogy(q, q) - q * log_mean).sum(-1) / 2
    return nats / math.log(2)


def similarity(log_p: Tensor, sums: Tensor) -> np.ndarray:
    """JSS [resamples, variants], of predictions [variants, cells, pronouns] with each resample's summed answers."""
    present, observed = sums.sum(-1) > 0, sums / sums.sum(-1, keepdim=True).clamp(min=1e-9)
    errors = torch.stack([(divergence(variant, observed) * present).sum(-1) for variant in log_p], dim=1)
    return np.asarray(1 - errors / present.sum(-1, keepdim=True))


def fit(cells: Tensor, targets: Tensor, free: Tensor, used: Tensor, settings: Mixture) -> Tensor:
    """[variants, folds, weights], each the best that Adam reaches. All the fits run side by side.

    `free` [variants, weights] is 0 for a weight that a variant leaves out, and `used` [folds, cells] is 0 for a
    cell that a fold leaves out.
    """
    weights = torch.ones(len(free), len(used), free.shape[1], dtype=torch.float64, requires_grad=True)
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


def fit_mixtures(patched: pd.DataFrame, pronouns: Pronouns, settings: Mixture, seed: int) -> pd.DataFrame:
    tables = [
        _fit_variants(gather_cells(rows, index, pronouns, seed), pronouns, settings).assign(
            index=index, distractors=distractors
        )
        for distractors, rows in patched.groupby("distractors")
        for index in INDEXINGS
    ]
    table = pd.concat(tables, ignore_index=True)
    first = ["index", "variant", "cells", "jss", "jss_held_out", "distractors"]
    return table[first].join(table.drop(columns=first))


def _fit_variants(data: Cells, pronouns: Pronouns, settings: Mixture) -> pd.DataFrame:
    cells, targets, test_cells, sums = map(torch.tensor, (data.fitted, data.targets, data.tested, data.sums))
    used = torch.cat([torch.ones(1, len(cells)), torch.tensor(data.folds)])  # fold 0 sees every cell
    names = ["w_G", *(name for term in "RSP" for name in columns(f"w_{term}", pronouns))]
    free = torch.tensor([[name[2] in terms for name in names] for terms in VARIANTS.values()])
    weights = fit(cells, targets, free, used, settings)
    predicted = logits(weights, test_cells).log_softmax(-1)  # [variants, folds, cells, pronouns]

    jss = similarity(predicted[:, 0], sums)
    held_out = similarity(predicted[:, 1:].diagonal(dim1=1, dim2=2).mT, sums)
    gain = held_out - held_out[:, [list(VARIANTS).index("prior")]]
    table = {
        "variant": list(VARIANTS),
        "cells": len(test_cells),
        **data.bootstrap.estimate(jss).named("jss"),
        **data.bootstrap.estimate(held_out).named("jss_held_out"),
        **data.bootstrap.estimate(gain).named("gain"),
        **data.bootstrap.estimate(LITTLE * gain[:, :1] - (held_out[:, :1] - held_out)).named("slack"),
        "fitted_cells": len(cells),
    }
    fitted = pd.DataFrame(table | dict(zip(names, weights[:, 0].T.tolist(), strict=True)))
    return fitted.assign(**{column: fitted[column].clip(0, 1) for column in fitted.filter(like="jss")})
