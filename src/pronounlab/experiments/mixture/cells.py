"""The mixture is fitted to the patched model's mean answer in each cell.

A cell is a triple (g, r, s) of the pronouns that binding, recency and stereotype predict, each as its position among
the study's pronouns. Without a distractor there is no recency, and r is one past the last pronoun.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.errors import InputError
from pronounlab.methods.answers import columns, indices, probabilities
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.sets import Pronouns


class Cells(NamedTuple):
    """A mixture is fitted to the cells of the training occupations, and scored on those of the test occupations."""

    train_cells: np.ndarray  # [train cells, (g, r, s)]
    train_means: np.ndarray  # [train cells, pronouns]: the mean of the rows' distributions
    train_rows: np.ndarray  # [train cells]: how many rows each has
    test_cells: np.ndarray  # [test cells, (g, r, s)]
    test_sums: np.ndarray  # [1 + resamples, test cells, pronouns]: the sum of the rows' distributions
    bootstrap: Bootstrap  # which resamples the test occupations

    @property
    def folds(self) -> np.ndarray:
        """Mark the cells that each fold is fitted to, as [test cells, train cells].

        Fold i never sees test cell i, not even in the training occupations.
        """
        variable_differs = self.test_cells[:, None] != self.train_cells
        return np.asarray(variable_differs.any(axis=-1))


def gather_cells(patched: pd.DataFrame, indexing: str, pronouns: Pronouns, seed: int, scores: str = "logp") -> Cells:
    """Gather the rows' distributions over the pronouns by cell.

    `indexing` is as in `index_cells`, and `scores` is the prefix of the columns that hold the log-probabilities.
    """
    is_test = (patched.split == "test").to_numpy()
    if is_test.all() or not is_test.any():
        raise InputError("The mixture needs rows of training and test occupations. Raise fidelity.mixture.rows.")
    distributions = probabilities(patched[columns(scores, pronouns)].to_numpy())  # [rows, pronouns]
    row_cells = index_cells(patched, indexing, pronouns)

    g, r, s = row_cells[~is_test].T
    by_cell = pd.DataFrame(distributions[~is_test]).groupby([g, r, s])
    train_means = by_cell.mean()

    test_cells, cell_of_row = np.unique(row_cells[is_test], axis=0, return_inverse=True)
    in_cell = np.eye(len(test_cells))[cell_of_row]  # [test rows, test cells], one-hot
    bootstrap = Bootstrap(patched.occupation[is_test], seed)
    test_sums = bootstrap.sum(in_cell[..., None] * distributions[is_test][:, None])

    return Cells(
        train_cells=np.array(train_means.index.tolist()),
        train_means=train_means.to_numpy(),
        train_rows=by_cell.size().to_numpy(),
        test_cells=test_cells,
        test_sums=test_sums,
        bootstrap=bootstrap,
    )


def index_cells(patched: pd.DataFrame, indexing: str, pronouns: Pronouns) -> np.ndarray:
    """Return each row's cell, as [rows, (g, r, s)].

    Under the indexing `base`, all three are the base's values, as in the released script. Under `patched`, the
    variable that the patch overwrote has the source's value, p.
    """
    positions = {}
    for variable in ("g", "r", "s"):
        values = patched[variable]
        if indexing == "patched":
            values = values.mask(patched.variable == variable, patched.p)
        positions[variable] = indices(values, pronouns)
    no_pronoun = len(pronouns)
    positions["r"] = np.where(patched.distractors == 0, no_pronoun, positions["r"])
    return np.column_stack([positions["g"], positions["r"], positions["s"]])
