import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles

from pronounlab.experiments.subspaces.overlap import train_subspaces
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.methods.angles import by_chance, compare_subspaces, principal_angles, tabulate_sharing


def basis(rng, size, planted=(), width=64):
    """The axes `planted`, and random directions."""
    columns = np.column_stack([np.eye(width)[:, list(planted)], rng.normal(size=(width, size - len(planted)))])
    return torch.tensor(np.linalg.qr(columns).Q)


def test_the_angles_are_scipys():
    rng = np.random.default_rng(0)
    a, b = basis(rng, 5), basis(rng, 9)
    np.testing.assert_allclose(principal_angles(a, b), np.degrees(subspace_angles(a, b))[::-1])


def test_small_angles_are_exact_between_float32_bases():
    degrees = np.array([0.001, 0.01, 0.1])
    axes = basis(np.random.default_rng(0), 6, width=512)
    turned = axes[:, :3] * torch.tensor(np.cos(np.radians(degrees)))
    turned += axes[:, 3:] * torch.tensor(np.sin(np.radians(degrees)))
    np.testing.assert_allclose(principal_angles(axes[:, :3].float(), turned.float()), degrees, atol=1e-4)


def test_chance_is_what_random_subspaces_give():
    rng = np.random.default_rng(0)
    shared = [float((basis(rng, 5, width=16).T @ basis(rng, 9, width=16)).square().sum()) for _ in range(3000)]
    assert by_chance(16, 5, 9) == pytest.approx((np.mean(shared), np.var(shared)), rel=0.06)


def test_planted_overlaps_are_measured_with_and_without_the_answer():
    """The first axis stands for the answer, which all three hold."""
    rng, planted = np.random.default_rng(0), {"G": [0, 1, 2], "R": [0, 3, 4], "S": [0, 1, 2]}
    bases = {name: [basis(rng, 4, axes, 512) for _ in range(3)] for name, axes in planted.items()}
    table = compare_subspaces(bases, torch.eye(1, 512), 0)[0].set_index(["first", "second"]).loc["G"]
    assert table.excess.tolist() == pytest.approx([3, 1, 3], abs=0.05)
    assert table.projected_excess.tolist() == pytest.approx([2, 0, 2], abs=0.05)
    assert table.projected_lead[1:].tolist() == pytest.approx([-1, 1], abs=0.05)
    assert table.projected_smallest_angle["R"] > 80 > 1 > table.smallest_angle["R"]


def test_the_interval_is_the_jackknife_over_seeds():
    rng = np.random.default_rng(0)
    bases = {name: [basis(rng, 4, range(seed + 1)) for seed in range(3)] for name in "GS"}
    shared = np.array([[float((a.T @ b).square().sum()) for b in bases["S"]] for a in bases["G"]])
    without = [np.delete(np.delete(shared, seed, 0), seed, 1).mean() for seed in range(3)]
    row = tabulate_sharing(bases, 64).iloc[1]
    assert row.excess_high - row.excess == pytest.approx(4.303 * np.sqrt(2 * np.var(without)), rel=1e-3)
    assert tabulate_sharing({name: own[:2] for name, own in bases.items()}, 64).excess_high[0] == np.inf


def test_the_answers_directions_are_the_gradients_of_its_logits(model, plain):
    """At a vector that they are orthogonal to, so that the last norm only scales them."""
    last, tokens = [x for x in plain.base_model.children() if "Norm" in type(x).__name__][-1], [5, 9]
    ours, before = model.network.base_model.get_submodule(model.family.final_norm), last.weight.clone()
    try:
        for norm in (last, ours):
            norm.weight.copy_(torch.linspace(0.5, 2, 32))
        directions = model.unembedding(tokens)
        x = torch.linalg.svd(torch.cat([directions, torch.ones(1, 32)])).Vh[-1]
        gradients = torch.func.jacrev(lambda x: plain.get_output_embeddings()(last(x))[tokens])(x)
    finally:
        for norm in (last, ours):
            norm.weight.copy_(before)
    assert torch.cosine_similarity(directions, gradients).min() > 0.9999


def test_barely_trained_rotations_do_not_overlap_through_their_start(llama, prompts, draw, defaults):
    setup = set_up(llama, prompts["cloze"], [1], "response", "fast", defaults.conditions["main"].das, 0)
    settings = defaults.conditions["main"].overlap.model_copy(update={"seeds": 2, "epochs": 1, "examples_per_step": 6})
    pairs = draw("train", 6, protocol="interchange")
    table, _ = compare_subspaces(train_subspaces(setup, pairs, pairs, settings)[0], torch.eye(1, 32), 0)
    assert len(table) == 6
    assert table.excess.abs().max() < 1.5  # of the 8 that one start would give
