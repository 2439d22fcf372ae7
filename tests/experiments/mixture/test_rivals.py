import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import jensenshannon
from scipy.special import log_softmax, softmax

from pronounlab.experiments.mixture.rivals import RIDGE, compare_rivals
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns


@pytest.mark.parametrize("terms", ["GRS", "RS", "G", "none"])
def test_the_held_out_jss_is_that_of_scipys_fit(terms):
    """Each of the 27 cells has one row in training, and one in the test."""
    cells, names = np.indices((3, 3, 3)).reshape(3, -1), np.array(PAPER)
    g, r, s = np.eye(3)[cells]
    train, test = (2 * g + r + np.random.default_rng(seed).normal(size=g.shape) for seed in (0, 1))

    def logits(w):
        return w[0] * g * ("G" in terms) + w[1:4] * r * ("R" in terms) + w[4:7] * s * ("S" in terms) + w[7:]

    def held_out(cell):
        def loss(w):
            return -np.delete(softmax(train, 1) * log_softmax(logits(w), 1), cell, 0).sum() + RIDGE * w @ w / 2

        return 1 - jensenshannon(softmax(logits(minimize(loss, np.zeros(10)).x)[cell]), softmax(test[cell]), 2) ** 2

    rows = pd.DataFrame(np.vstack([train, test]), columns=[f"logp_{name}" for name in names])
    rows = rows.assign(**dict(zip("prs", np.tile(names[cells], 2), strict=True)), g="he", variable="g", distractors=1)
    rows = rows.assign(split=np.repeat(["train", "test"], 27), occupation=rows.index, mechanism="G")
    table = compare_rivals(rows, Pronouns(PAPER), 0).set_index("terms")
    assert table.jss_held_out[terms] == pytest.approx(np.mean(list(map(held_out, range(27)))), abs=1e-4)
