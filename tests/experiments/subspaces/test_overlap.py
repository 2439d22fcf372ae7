import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles

from pronounlab.experiments.subspaces.claims import distinct_subspaces
from pronounlab.experiments.subspaces.overlap import train_subspaces
from pronounlab.experiments.subspaces.settings import Overlap
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.angles import by_chance, compare_subspaces, principal_angles
from pronounlab.methods.verdicts import tabulate


def basis(rng, size, planted=(), width=64):
    """The axes `planted`, and random directions."""
    columns = np.column_stack([np.eye(width)[:, list(planted)], rng.normal(size=(width, size - len(planted)))])
    return torch.tensor(np.linalg.qr(columns).Q)


def test_the_angles_are_scipys():
    rng = np.random.default_rng(0)
    a, b = basis(rng, 5), basis(rng, 9)
    np.testing.assert_allclose(principal_angles(a, b), np.degrees(subspace_angles(a, b))[::-1])


def test_chance_is_what_random_subspaces_give():
    rng = np.random.default_rng(0)
    shared = [float((basis(rng, 5, width=16).T @ basis(rng, 9, width=16)).square().sum()) for _ in range(3000)]
    assert by_chance(16, 5, 9) == pytest.approx((np.mean(shared), np.var(shared)), rel=0.06)


@pytest.mark.parametrize(
    ("planted", "verdict"),
    [
        ({"G": [0, 1], "R": [2, 3], "S": [0, 1]}, "supported"),
        ({"G": [0, 1], "R": [2, 3], "S": [4, 5]}, "not supported"),
        ({"G": [0, 1], "R": [0, 1], "S": [0, 1]}, "not supported"),
        ({"G": [], "R": [], "S": []}, "not testable"),
        ({"G": [0, 1], "R": [2, 3]}, "not testable"),
    ],
)
def test_planted_overlaps_get_their_verdicts(planted, verdict):
    rng = np.random.default_rng(0)
    table, _ = compare_subspaces({name: [basis(rng, 8, axes) for _ in range(3)] for name, axes in planted.items()}, 0)
    assert tabulate({"claim": distinct_subspaces(table)})[0].verdict.item() == verdict


def test_barely_trained_rotations_do_not_overlap_through_their_start(llama, prompts, draw, defaults):
    setup = set_up(llama, prompts["cloze"], 1, "response", "fast", defaults.conditions["main"].das, 0)
    settings = Overlap(layer=1, seeds=2, rows=None, evaluation_rows=None, epochs=1, examples_per_step=6)
    pairs = draw("train", 6, protocol="interchange")
    table, _ = compare_subspaces(train_subspaces(setup, pairs, pairs, settings)[0], 0)
    assert len(table) == 6
    assert table.excess.abs().max() < 1.5  # of the 8 that one start would give
