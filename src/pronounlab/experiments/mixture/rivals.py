"""The mixture against its own parts, all with an intercept for each pronoun. The verdicts rest on these fits.

Eq. 3 has no intercept, so there R's and S's weights can stand in for a plain preference among the pronouns.
"""

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.cells import Cells, gather_cells
from pronounlab.experiments.mixture.settings import LITTLE
from pronounlab.files.artifacts import read_frame
from pronounlab.tasks.pronouns.sets import Pronouns

TERMS = ("GRS", "RS", "G", "R", "S", "")
RIDGE = 1e-3  # settles the weights that the cells leave open
NEWTON_STEPS, LONGEST_STEP = 20, 2


def run(job: Job, pronouns: list[str], seed: int) -> None:
    job.write(table=compare_rivals(read_frame(job.input.patched), Pronouns(pronouns), seed))


def compare_rivals(patched: pd.DataFrame, pronouns: Pronouns, seed: int) -> pd.DataFrame:
    """Under the indexing `patched`. `lead` is the whole mixture's held-out JSS less the variant's.

    `slack` is a quarter of its lead over the intercepts alone, less that lead.
    """
    frames = []
    for distractors, rows in patched.groupby("distractors"):
        cells = gather_cells(rows, "patched", pronouns, seed)
        jss = similarity(predict_held_out(cells), cells.sums)
        lead, estimate = jss[:, :1] - jss, cells.bootstrap.estimate
        table = {"distractors": distractors, "terms": [terms or "none" for terms in TERMS]}
        table |= estimate(jss).named("jss_held_out") | estimate(lead).named("lead")
        table |= estimate(LITTLE * lead[:, -1:] - lead).named("slack")
        sizes = {
            "cells": len(cells.tested),
            "rows_per_cell": np.median(cells.rows),
            "n": len(rows) / rows.mechanism.nunique(),
        }
        frames.append(pd.DataFrame(table | sizes))
    return pd.concat(frames, ignore_index=True)


def features(cells: np.ndarray, n: int) -> np.ndarray:
    """[variants, cells, pronouns, weights]: Eq. 3's terms and the intercepts. With no distractor, r is n."""
    (g, r, s), own = np.eye(n + 1)[cells.T][..., :n, None], np.eye(n)
    every = np.concatenate([g, r * own, s * own, np.broadcast_to(own, (len(cells), n, n))], axis=-1)
    kinds = ["G", *"R" * n, *"S" * n, *[""] * n]
    return np.asarray(every * np.array([[kind in terms for kind in kinds] for terms in TERMS])[:, None, None])


def predict_held_out(cells: Cells) -> np.ndarray:
    """[variants, test cells, pronouns], each from a fit of least cross-entropy that never saw the cell."""
    n, used = cells.targets.shape[1], cells.folds[:, :, None]
    x = features(cells.fitted, n)[:, None]  # [variants, folds, cells, pronouns, weights]
    weights = np.zeros((len(TERMS), len(used), x.shape[-1]))
    for _ in range(NEWTON_STEPS):
        p = softmax((x * weights[:, :, None, None]).sum(-1), axis=-1)
        gradient = (x * (used * (p - cells.targets))[..., None]).sum((2, 3)) + RIDGE * weights
        centred = (x - (x * p[..., None]).sum(3, keepdims=True)) * np.sqrt(used * p)[..., None]
        flat = centred.reshape(*weights.shape[:2], -1, x.shape[-1])
        hessian = flat.swapaxes(-1, -2) @ flat + RIDGE * np.eye(x.shape[-1])
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        weights -= step / np.maximum(1, np.abs(step).max(-1, keepdims=True) / LONGEST_STEP)
    return np.asarray(softmax((features(cells.tested, n) * weights[:, :, None]).sum(-1), axis=-1))


def similarity(predicted: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """JSS [1 + resamples, variants], over the cells that each resample has."""
    totals = sums.sum(-1, keepdims=True)
    observed, present = (sums / totals.clip(min=1e-9))[:, None], (totals > 0).swapaxes(1, 2)
    nats = (entr((predicted + observed) / 2) - (entr(predicted) + entr(observed)) / 2).sum(-1)
    return np.asarray(1 - (nats * present).sum(-1) / present.sum(-1) / np.log(2))
