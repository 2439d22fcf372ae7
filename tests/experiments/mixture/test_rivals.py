import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import jensenshannon
from scipy.special import log_softmax, softmax

from pronounlab.experiments.mixture.controls import measure_beyond_copying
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


def test_the_unpatched_fit_goes_by_the_base_and_the_patch_is_measured_against_it():
    """The model votes 2 nats for g, and a patch moves a quarter of that vote to p, which does not show in the cell."""
    g, p, r, s = np.indices((3, 3, 3, 3)).reshape(4, -1)
    rows = pd.DataFrame({name: np.array(PAPER)[values] for name, values in zip("gprs", (g, p, r, s), strict=True)})
    rows[[f"unpatched_logp_{name}" for name in PAPER]] = 2 * np.eye(3)[g]
    rows[[f"logp_{name}" for name in PAPER]] = 1.5 * np.eye(3)[g] + 0.5 * np.eye(3)[p]
    rows = pd.concat(rows[g != p].assign(split=split) for split in ("train", "test"))
    rows = rows.assign(occupation=rows.split + rows.s, mechanism="G", variable="g", distractors=1)

    table = compare_rivals(rows, Pronouns(PAPER), 0).set_index("terms")
    assert table.effect_patch["GRS"] == pytest.approx(1)
    assert table.unpatched_explained[["G", "none"]].tolist() == pytest.approx([1, 0], abs=1e-4)
    assert table.unpatched_jss_held_out["RS"] < 0.9


@pytest.mark.parametrize(
    ("weights", "stereotypes", "expected"),
    [((2, 2, 0), 3, 0), ((2, 0.5, 1), 3, 1.5), ((1, 1, 0.7), 3, 0.7), ((2, 2, 0), 1, 0)],
)
def test_beyond_copying_has_the_planted_weights_whatever_the_model_prefers(weights, stereotypes, expected):
    cells = np.indices((3, 3, stereotypes)).reshape(3, -1)
    cells = cells[:, (cells[0] != cells[1]) & (cells[0] != cells[2])]
    g, r, s = cells
    rows = pd.DataFrame({"g": np.array(PAPER)[g], "r": np.array(PAPER)[r], "s": np.array(PAPER)[s]})
    logits = np.tensordot(weights, np.eye(3)[cells], axes=1) + np.array([1.5, 0, -1])
    rows[[f"unpatched_logp_{name}" for name in PAPER]] = log_softmax(logits, axis=1)
    rows = pd.concat(rows.assign(occupation=occupation, distractors=1) for occupation in range(4))
    assert measure_beyond_copying(rows, Pronouns(PAPER), 0).value == pytest.approx(expected, abs=1e-3)
