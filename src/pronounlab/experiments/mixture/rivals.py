"""This job sets the mixture against its own parts. The verdicts rest on these fits.

Eq. 3 has no intercept, so there R's and S's weights can stand in for a plain preference among the pronouns. Here
every rival has an intercept b for each pronoun a, and is fitted by cross-entropy:

    logit(a) = w_G · 1{a = g} + w_R[r] · 1{a = r} + w_S[s] · 1{a = s} + b[a]
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.cells import Cells, gather_cells
from pronounlab.experiments.mixture.controls import measure_beyond_copying, measure_patches
from pronounlab.experiments.mixture.settings import LITTLE
from pronounlab.experiments.mixture.similarity import NUMPY, similarity
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.answers import columns
from pronounlab.tasks.pronouns.sets import Pronouns

#: Each rival, and the mechanisms' terms that it has beside the intercepts.
RIVALS = {
    "GRS": {"G", "R", "S"},
    "RS": {"R", "S"},
    "G": {"G"},
    "R": {"R"},
    "S": {"S"},
    "none": set(),
}
#: This small penalty on the squared weights settles those that the cells leave open.
RIDGE = 1e-3
NEWTON_STEPS = 20
#: No weight moves by more than this in one step, since far from the optimum Newton's method overshoots.
LONGEST_STEP = 2


def run(job: Job, pronouns: list[str], seed: int) -> None:
    job.write(table=compare_rivals(read_frame(job.input.patched), Pronouns(pronouns), seed))


def compare_rivals(patched: pd.DataFrame, pronouns: Pronouns, seed: int) -> pd.DataFrame:
    """Return a row for each number of distractors and each rival, with the columns of `score_rivals`.

    The rivals are fitted to the patched answers, with the cells indexed as `patched`. But a patch that does only part
    of its work leaves the base's pronoun ahead, which negative weights of R and S can imitate. So the columns
    `unpatched_` have the same fits to the bases' answers under no patch.
    """
    frames = []
    for distractors, rows in patched.groupby("distractors"):
        cells = gather_cells(rows, "patched", pronouns, seed)
        table = {
            "distractors": distractors,
            "terms": list(RIVALS),
            **score_rivals(cells),
            "cells": len(cells.test_cells),
            "rows_per_cell": np.median(cells.train_rows),
            "n": len(rows) / rows.mechanism.nunique(),
        }
        if set(columns("unpatched_logp", pronouns)) <= set(rows):  # an earlier release's patches lack them
            unpatched_cells = gather_cells(rows, "base", pronouns, seed, scores="unpatched_logp")
            table |= {f"unpatched_{name}": values for name, values in score_rivals(unpatched_cells).items()}
            table |= measure_patches(rows, pronouns, seed).named("effect_patch")
            table |= measure_beyond_copying(rows, pronouns, seed).named("beyond_copying")
        frames.append(pd.DataFrame(table))
    return pd.concat(frames, ignore_index=True)


def score_rivals(cells: Cells) -> dict[str, Any]:
    """Return columns with an entry for each rival, and their intervals. With J for the held-out JSS:

        lead = J(whole mixture) - J(rival)
        slack = (J(whole mixture) - J(intercepts alone)) / 4 - lead
        explained = (J(rival) - J(intercepts alone)) / (1 - J(intercepts alone))

    So `slack` is positive where the rival loses little, and `explained` is 0 for a constant and 1 for a perfect fit.
    """
    names = list(RIVALS)
    jss = similarity(predict_held_out(cells), cells.test_sums, NUMPY)  # [1 + resamples, rivals]
    mixture_jss = jss[:, [names.index("GRS")]]
    constant_jss = jss[:, [names.index("none")]]

    lead = mixture_jss - jss
    slack = LITTLE * (mixture_jss - constant_jss) - lead
    explained = (jss - constant_jss) / (1 - constant_jss).clip(min=1e-12)

    estimate = cells.bootstrap.estimate
    return {
        **estimate(jss).named("jss_held_out"),
        **estimate(lead).named("lead"),
        **estimate(slack).named("slack"),
        **estimate(explained).named("explained"),
    }


def predict_held_out(cells: Cells) -> np.ndarray:
    """Return log-probabilities [rivals, test cells, pronouns], each from a fit that never saw the cell."""
    n_pronouns = cells.train_means.shape[1]
    train_features = build_features(cells.train_cells, n_pronouns)
    weights = fit_by_newton(train_features, cells.train_means, cells.folds)

    # There is one fold for each test cell, so the two axes line up.
    test_features = build_features(cells.test_cells, n_pronouns)
    logits = (test_features * weights[:, :, None]).sum(-1)
    return np.asarray(log_softmax(logits, axis=-1))


def build_features(cells: np.ndarray, n_pronouns: int) -> np.ndarray:
    """Return what each weight is multiplied by in the logits, as [rivals, cells, pronouns, weights].

    `cells` is [cells, (g, r, s)]. The weights are w_G, and then w_R, w_S and b for each pronoun.
    """
    # Without a distractor r is one past the last pronoun, so that no a equals it.
    indicators = np.eye(n_pronouns + 1)[cells.T][..., :n_pronouns]
    a_is_g, a_is_r, a_is_s = indicators[..., None]  # each [cells, pronouns, 1]
    weight_is_for_a = np.eye(n_pronouns)
    intercepts = np.broadcast_to(weight_is_for_a, (len(cells), n_pronouns, n_pronouns))
    features = np.concatenate([a_is_g, a_is_r * weight_is_for_a, a_is_s * weight_is_for_a, intercepts], axis=-1)

    weight_terms = ["G"] + ["R"] * n_pronouns + ["S"] * n_pronouns + ["b"] * n_pronouns
    has_weight = []  # [rivals, weights]
    for terms in RIVALS.values():
        has_weight.append([term == "b" or term in terms for term in weight_terms])
    return np.asarray(features * np.array(has_weight)[:, None, None])


def fit_by_newton(features: np.ndarray, observed: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the weights w [rivals, folds, weights] that minimise -Σ q · log p + RIDGE · |w|² / 2.

    p = softmax(x · w) is the prediction from the `features` x [rivals, cells, pronouns, weights], and q is `observed`
    [cells, pronouns]. The sum runs over the pronouns, and over the cells that `folds` [folds, cells] marks.
    """
    n_rivals = len(features)
    n_weights = features.shape[-1]
    x = features[:, None]  # [rivals, 1 for the folds, cells, pronouns, weights]
    is_used = folds[:, :, None]

    weights = np.zeros((n_rivals, len(folds), n_weights))
    for _ in range(NEWTON_STEPS):
        logits = (x * weights[:, :, None, None]).sum(-1)
        p = softmax(logits, axis=-1)  # [rivals, folds, cells, pronouns]

        # gradient = Σ (p - q) x + RIDGE · w
        residuals = is_used * (p - observed)
        gradient = (x * residuals[..., None]).sum((2, 3)) + RIDGE * weights

        # Hessian = Σ p (x - E[x]) (x - E[x])ᵀ + RIDGE · I, where E is the mean under p within a cell
        expected_x = (x * p[..., None]).sum(3, keepdims=True)
        deviations = (x - expected_x) * np.sqrt(is_used * p)[..., None]
        deviations = deviations.reshape(n_rivals, len(folds), -1, n_weights)
        hessian = deviations.swapaxes(-1, -2) @ deviations + RIDGE * np.eye(n_weights)

        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        times_too_long = np.abs(step).max(-1, keepdims=True) / LONGEST_STEP
        weights -= step / np.maximum(1, times_too_long)
    return weights
