from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import PRONOUNS
from scipy.spatial.distance import jensenshannon
from scipy.special import log_softmax

from pronounlab.experiments.mixture.fitting import fit_mixtures
from pronounlab.experiments.mixture.settings import Mixture
from pronounlab.experiments.mixture.similarity import NUMPY, divergence
from pronounlab.methods import intervals
from pronounlab.tasks.pronouns.sets import Pronouns

SETTINGS = Mixture(layers=dict.fromkeys("GRS"), distractors=[1], rows=None, learning_rate=0.05, steps=500)
LOGP = [f"logp_{name}" for name in PRONOUNS]


def fitted(patched, index="base", settings=SETTINGS):
    columns = {"occupation": "cook", "distractors": 1, "variable": "g", "p": patched.g}
    patched = patched.assign(**{name: value for name, value in columns.items() if name not in patched})
    table = fit_mixtures(patched, Pronouns(PRONOUNS), settings, 0)
    return table[table["index"] == index].set_index("variant")


def generated(w_g, w_r, w_s):
    rows = []
    for split, g, r, s in product(["train", "test"], *[range(3)] * 3):
        if g not in (r, s):
            scores = log_softmax([w_g * (a == g) + w_r[r] * (a == r) + w_s[s] * (a == s) for a in range(3)])
            rows.append((split, PRONOUNS[g], PRONOUNS[r], PRONOUNS[s], *(scores - 3)))
    return pd.DataFrame(rows, columns=["split", "g", "r", "s", *LOGP])


@given(st.lists(st.floats(-8, 8), min_size=6, max_size=6))
def test_the_divergence_is_the_square_of_scipys_distance_in_bits(numbers):
    log_p, log_q = torch.tensor(numbers, dtype=torch.float64).view(2, 3).log_softmax(-1)
    expected = np.nan_to_num(jensenshannon(log_p.exp(), log_q.exp(), base=2)) ** 2
    assert divergence(log_p, log_q.exp(), torch).item() == pytest.approx(expected, abs=1e-9)
    assert divergence(log_p.numpy(), log_q.exp().numpy(), NUMPY) == pytest.approx(expected, abs=1e-9)


def test_disjoint_distributions_differ_by_one_bit():
    assert divergence(torch.tensor([0.0, -60, -60]), torch.tensor([0.0, 1, 0]), torch).item() == pytest.approx(1)


def test_known_weights_are_recovered():
    table = fitted(generated(-0.5, [2.0, 1.5, 0.3], [0.2, 0.9, -1.0]))
    assert list(table.index) == ["full", "no_G", "no_R", "no_S", "no_GR", "no_GS", "no_RS", "uniform", "prior"]
    np.testing.assert_allclose(table.filter(regex="w_[GRS]").loc["full"], [-0.5, 2, 1.5, 0.3, 0.2, 0.9, -1], atol=0.01)
    assert table.loc["full", ["cells", "jss", "jss_held_out"]].tolist() == pytest.approx([12, 1, 1], abs=1e-4)
    assert (table.jss.drop("full") < 0.9995).all()
    assert (table.filter(regex="w_[RS]").loc["no_RS"] == 0).all()


def test_the_score_is_on_the_test_occupations_and_held_out_cells_are_unseen():
    patched = generated(1.0, [1.0] * 3, [1.0] * 3)
    odd = (patched.g == "he") & (patched.r == "she") & (patched.s == "she")
    patched.loc[odd, LOGP] = [-9.0, -9.0, 0.0]
    table = fitted(patched[odd | (patched.split == "train")]).iloc[0]
    # With the odd cell left out, the other cells give the planted weights, and so logits of 1, 2 and 0 there.
    expected = 1 - jensenshannon(np.exp([1, 2, 0]), np.exp([-9, -9, 0]), base=2) ** 2
    assert (table.cells, table.fitted_cells) == (1, 12)
    assert table.jss_held_out == pytest.approx(expected, abs=1e-3)
    assert table.jss > table.jss_held_out + 0.02


def test_the_baselines():
    patched = generated(1.0, [1.0] * 3, [1.0] * 3).assign(**dict(zip(LOGP, np.log([0.7, 0.2, 0.1]), strict=True)))
    table = fitted(patched)
    assert table.jss["uniform"] == pytest.approx(1 - jensenshannon([1, 1, 1], [7, 2, 1], base=2) ** 2)
    assert table.loc["prior", ["jss", "jss_held_out"]].tolist() == pytest.approx([1, 1])
    assert table.gain["full"] < 0


def test_a_model_that_says_the_patched_pronoun_suppresses_g_unless_the_cells_follow_the_patch():
    patched = generated(3.0, [0.0] * 3, [0.0] * 3).rename(columns={"g": "p"})
    patched = pd.concat(patched.assign(g=g)[patched.p != g] for g in PRONOUNS)
    assert fitted(patched).w_G["full"] < 0
    assert fitted(patched, "patched").w_G["full"] == pytest.approx(3, abs=0.05)


def test_without_a_distractor_recency_has_no_part():
    table = fitted(generated(1.0, [0.0] * 3, [0.2, 0.9, -1.0]).assign(distractors=0))
    assert (table.cells["full"], table.w_G["full"]) == (6, pytest.approx(1, abs=0.01))
    assert table.jss["no_R"] == pytest.approx(table.jss["full"])


def test_the_interval_of_the_jss_covers_the_truth(monkeypatch):
    """For the uniform baseline, whose prediction needs no fit."""
    monkeypatch.setattr(intervals, "RESAMPLES", 300)
    rng, cells, covered = np.random.default_rng(0), generated(1.0, [1.0] * 3, [1.0] * 3).query("s == 'he'"), []
    patched = cells.merge(pd.DataFrame({"occupation": range(12)}), "cross")
    truth = 1 - jensenshannon([1, 1, 1], [6, 3, 1], base=2) ** 2
    for _ in range(100):
        patched[LOGP] = np.log(rng.dirichlet([12, 6, 2], 12)[patched.occupation])
        row = fitted(patched, settings=SETTINGS.model_copy(update={"steps": 1})).loc["uniform"]
        covered.append(row.jss_low <= truth <= row.jss_high)
    assert 0.89 <= np.mean(covered) <= 0.99
