"""This job fits the mixture of Eq. 3, its ablations and two baselines, and scores them (Table 5).

The equation and the table are in section 5 of Trinley et al. The data, `patched`, have a row for each pair and
mechanism, with the pronouns' log-probabilities once the source's whole residual vector is patched into the base.

A cell (g, r, s) holds the pronouns that binding (G), recency (R) and stereotype (S) predict, each as its position
among the n pronouns. Its observed distribution is the mean of its rows' softmax over those pronouns, whichever
mechanism a row is for. JSD is the Jensen-Shannon divergence in bits, and JSS = 1 - JSD. Both are averaged over cells,
which count equally however many rows they have.

A fit has 1 + 3n weights: w_G, then w_R and w_S for each pronoun, then w_P for each pronoun. Only the baseline `prior`
has w_P. It predicts logit(a) = w_P[a] for the pronoun a, whatever the cell.
"""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.cells import Cells, gather_cells
from pronounlab.experiments.mixture.settings import LITTLE, Mixture
from pronounlab.experiments.mixture.similarity import divergence, similarity
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import columns
from pronounlab.tasks.pronouns.sets import Pronouns

#: Each variant, and the terms that it has. The weights of the others stay at zero.
VARIANTS = {
    "full": "GRS",
    "no_G": "RS",
    "no_R": "GS",
    "no_S": "GR",
    "no_GR": "S",
    "no_GS": "R",
    "no_RS": "G",
    "uniform": "",
    "prior": "P",
}
#: Under `base`, a row's cell is its base's (g, r, s). Under `patched`, the variable that the source changes has the
#: source's value instead.
INDEXINGS = ("base", "patched")
LEADING_COLUMNS = ["index", "variant", "cells", "jss", "jss_held_out", "distractors"]


def run(job: Job, pronouns: list[str], mixture: Mixture, seed: int) -> None:
    """Write the table of `fit_mixtures`, with the share of the occupations that have the commonest stereotype."""
    patched = read_frame(job.input.patched)
    table = fit_mixtures(patched, Pronouns(pronouns), mixture, seed)
    job.write(table=table.assign(stereotype_share=patched.stereotype_share.iloc[0]))


def mixture_logits(w_g: Tensor, w_r: Tensor, w_s: Tensor, cells: Tensor) -> Tensor:
    """Compute Eq. 3 for each cell (g, r, s) and each pronoun a:

        logit(a) = w_G · 1{a = g} + w_R[r] · 1{a = r} + w_S[s] · 1{a = s}

    `w_g` is [..., 1, 1], `w_r` and `w_s` are [..., 1, pronouns], and `cells` is [cells, 3]. The logits are
    [..., cells, pronouns].
    """
    n_pronouns = w_r.shape[-1]
    # Without a distractor r is one past the last pronoun, so that no a equals it.
    indicators = one_hot(cells, n_pronouns + 1)[..., :n_pronouns]
    a_is_g, a_is_r, a_is_s = indicators.unbind(dim=1)
    return w_g * a_is_g + w_r * a_is_r + w_s * a_is_s


def predict(weights: Tensor, cells: Tensor) -> Tensor:
    """Return the log-probabilities [..., cells, pronouns] that weights [..., 1 + 3n] give the cells [cells, 3]."""
    n_pronouns = (weights.shape[-1] - 1) // 3
    w_g, w_r, w_s, w_prior = weights[..., None, :].split([1, n_pronouns, n_pronouns, n_pronouns], dim=-1)
    logits = mixture_logits(w_g, w_r, w_s, cells) + w_prior  # w_prior is zero in all variants but `prior`
    return logits.log_softmax(dim=-1)


def fit(cells: Tensor, observed: Tensor, is_free: Tensor, is_used: Tensor, settings: Mixture) -> Tensor:
    """Minimise the mean JSD from the `observed` distributions [cells, pronouns] by Adam, from weights of 1.

    `is_free` [variants, weights] marks the weights that each variant has, and `is_used` [folds, cells] the cells that
    each fold sees. All the fits run side by side. Each returns the weights of the step with its lowest loss, as
    [variants, folds, weights], with zeros for those that its variant lacks.
    """
    n_variants, n_weights = is_free.shape
    n_folds = len(is_used)
    weight_mask = is_free[:, None]
    weights = torch.ones(n_variants, n_folds, n_weights, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=settings.learning_rate)

    best_weights = weights.detach().clone()
    lowest_losses = torch.full((n_variants, n_folds), math.inf, dtype=torch.float64)
    for _ in range(settings.steps):
        log_predicted = predict(weights * weight_mask, cells)
        divergences = divergence(log_predicted, observed, torch)  # [variants, folds, cells]
        losses = (divergences * is_used).sum(-1) / is_used.sum(-1).clamp(min=1)

        improved = losses.detach() < lowest_losses
        best_weights[improved] = weights.detach()[improved]
        lowest_losses[improved] = losses.detach()[improved]

        optimiser.zero_grad()
        losses.sum().backward()  # no two fits share a weight, so each gets the gradient of its loss alone
        optimiser.step()
    return best_weights * weight_mask


def fit_mixtures(patched: pd.DataFrame, pronouns: Pronouns, settings: Mixture, seed: int) -> pd.DataFrame:
    """Return a row of scores and weights for each number of distractors, indexing (`index`) and variant.

    Each is fitted on its own. The test cells hold the rows of the test occupations, and the train cells all the other
    rows, so the same (g, r, s) can be both. `seed` serves only to resample the test occupations, for the intervals.
    """
    tables = []
    for distractors, rows in patched.groupby("distractors"):
        for indexing in INDEXINGS:
            cells = gather_cells(rows, indexing, pronouns, seed)
            variants = _fit_variants(cells, pronouns, settings)
            tables.append(variants.assign(index=indexing, distractors=distractors))
    table = pd.concat(tables, ignore_index=True)
    return table[LEADING_COLUMNS].join(table.drop(columns=LEADING_COLUMNS))


def _fit_variants(cells: Cells, pronouns: Pronouns, settings: Mixture) -> pd.DataFrame:
    """Fit each variant to the train cells, and return its mean JSS over the test cells, with its weights.

    `jss` and the weights come from the fit to all train cells. For `jss_held_out`, each test cell is predicted by a
    fit of its own, which leaves out the train cell with the same (g, r, s).
    """
    weight_terms = _name_weights(pronouns)
    is_free = []
    for terms in VARIANTS.values():
        is_free.append([term in terms for term in weight_terms.values()])
    # Fold 0 sees every train cell, and fold 1 + i all but the one with the (g, r, s) of test cell i.
    is_used = torch.cat([torch.ones(1, len(cells.train_cells)), torch.tensor(cells.folds)])
    weights = fit(
        cells=torch.tensor(cells.train_cells),
        observed=torch.tensor(cells.train_means),
        is_free=torch.tensor(is_free),
        is_used=is_used,
        settings=settings,
    )

    log_predicted = predict(weights, torch.tensor(cells.test_cells))  # [variants, folds, test cells, pronouns]
    from_whole_fit = log_predicted[:, 0]
    # The diagonal takes test cell i from fold 1 + i, which again gives [variants, test cells, pronouns].
    from_fold_without_cell = log_predicted[:, 1:].diagonal(dim1=1, dim2=2).mT
    test_sums = torch.tensor(cells.test_sums)  # the rows' summed distributions, [1 + resamples, test cells, pronouns]
    jss = similarity(from_whole_fit, test_sums, torch)
    jss_held_out = similarity(from_fold_without_cell, test_sums, torch)

    whole_fit_weights = dict(zip(weight_terms, weights[:, 0].T.tolist(), strict=True))
    return _tabulate_scores(cells, jss, jss_held_out).assign(**whole_fit_weights)


def _name_weights(pronouns: Pronouns) -> dict[str, str]:
    """Map each weight's column, such as `w_R_she`, to its term. They are in the order that `predict` reads."""
    weight_terms = {"w_G": "G"}
    for term in ("R", "S", "P"):
        weight_terms |= dict.fromkeys(columns(f"w_{term}", pronouns), term)
    return weight_terms


def _tabulate_scores(cells: Cells, jss: np.ndarray, jss_held_out: np.ndarray) -> pd.DataFrame:
    """Return a row for each variant, with 95% intervals, and the numbers of test `cells` and of `fitted_cells`.

    Both similarities are [1 + resamples, variants]: first on the test occupations, and then on each bootstrap resample
    of them, under the same fits. With J for `jss_held_out`, and LITTLE a quarter:

        gain = J(variant) - J(prior)
        slack = LITTLE · (J(full) - J(prior)) - (J(full) - J(variant))

    So `slack` is positive if the variant loses less than a quarter of the full mixture's gain.
    """
    variants = list(VARIANTS)
    prior_jss = jss_held_out[:, [variants.index("prior")]]
    full_jss = jss_held_out[:, [variants.index("full")]]
    gain = jss_held_out - prior_jss
    slack = LITTLE * (full_jss - prior_jss) - (full_jss - jss_held_out)

    estimate = cells.bootstrap.estimate
    table = pd.DataFrame(
        {
            "variant": variants,
            "cells": len(cells.test_cells),
            **estimate(jss).named("jss"),
            **estimate(jss_held_out).named("jss_held_out"),
            **estimate(gain).named("gain"),
            **estimate(slack).named("slack"),
            "fitted_cells": len(cells.train_cells),
        }
    )
    # A similarity lies between 0 and 1, but the interval from one test occupation is unbounded.
    for column in table.filter(like="jss"):
        table[column] = table[column].clip(0, 1)
    return table
