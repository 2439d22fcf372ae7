"""The patched answers, by cell (g, r, s)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.methods.answers import columns, indices, probabilities
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.sets import Pronouns


class Cells(NamedTuple):
    """Fits are to the training occupations' cells, and are scored on the test occupations', which are resampled."""

    fitted: np.ndarray  # [cells, (g, r, s)]
    targets: np.ndarray  # [cells, pronouns]
    rows: np.ndarray  # [cells]
    tested: np.ndarray  # [test cells, (g, r, s)]
    sums: np.ndarray  # [1 + resamples, test cells, pronouns]
    bootstrap: Bootstrap

    @property
    def folds(self) -> np.ndarray:
        """[test cells, cells]. Fold i never sees test cell i, not even in the training occupations."""
        return np.asarray((self.tested[:, None] != self.fitted).any(-1))


def gather_cells(rows: pd.DataFrame, index: str, pronouns: Pronouns, seed: int) -> Cells:
    tested, shares = (rows.split == "test").to_numpy(), probabilities(rows[columns("logp", pronouns)].to_numpy())
    if tested.all() or not tested.any():
        raise InputError("The mixture needs rows of training and test occupations. Raise fidelity.mixture.rows.")
    indexed, bootstrap = index_cells(rows, index, pronouns), Bootstrap(rows.occupation[tested], seed)
    groups = pd.DataFrame(shares[~tested]).groupby(list(indexed[~tested].T))
    means, (distinct, places) = groups.mean(), np.unique(indexed[tested], axis=0, return_inverse=True)
    sums = bootstrap.sum(np.eye(len(distinct))[places][..., None] * shares[tested][:, None])
    return Cells(np.array(means.index.tolist()), means.to_numpy(), groups.size().to_numpy(), distinct, sums, bootstrap)


def index_cells(patched: pd.DataFrame, index: str, pronouns: Pronouns) -> np.ndarray:
    """[rows, (g, r, s)]. Under `patched`, the variable that the patch overwrote has the source's value."""
    values = [patched[name].mask((patched.variable == name) & (index == "patched"), patched.p) for name in "grs"]
    cells = np.column_stack([indices(names, pronouns) for names in values])
    cells[patched.distractors == 0, 1] = len(pronouns)
    return cells
