import numpy as np
import pandas as pd
import pytest
import torch
from oracles import open_engine, some_pairs

from pronounlab.engine.rotations import random_rotation
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.files.resuming import SavedState
from pronounlab.methods.bases import choose_size, principal_directions
from pronounlab.methods.das import TrainSet, train
from pronounlab.methods.schedules import Steps
from pronounlab.methods.settings import default_das, default_training
from pronounlab.methods.subspaces import align

AUTO = default_training(method="low_rank", epochs="auto", max_epochs=12, examples_per_step=6)
ROWS = np.arange(96)


class Planted:
    """The answer is read from two of 32 dimensions, and six others vary five times as much."""

    def __init__(self, model, lives=np.inf):
        self.model, self.labels, self.lives = model, ROWS % 3, lives
        self.base, self.source = torch.randn(2, 96, 32, generator=torch.Generator().manual_seed(0))
        self.base[:, :3], self.source[:, :3] = 3 * torch.eye(3)[(self.labels + 1) % 3], 3 * torch.eye(3)[self.labels]
        self.source[:, 3:9] *= 5

    def run(self, rows, swap):
        self.lives -= 1
        if self.lives < 0:
            raise KeyboardInterrupt
        yield np.arange(len(rows)), self.scores(rows, swap)

    def scores(self, rows, swap):
        return swap(self.base[rows], self.source[rows])[:, :3].log_softmax(-1)

    def loss(self, swap):
        return -self.scores(ROWS[72:], swap)[range(24), self.labels[72:]].mean().item()

    def train(self, schedule=AUTO, saved=None, loss=None):
        start = principal_directions(self.source - self.base, 3) if schedule.method == "low_rank" else None
        train_set = TrainSet(ROWS[:72], self.labels[:72], 0, saved, start, loss or self.loss)
        return train(self, [train_set], default_das(rotation_learning_rate=0.02, temperature=(5, 0.1)), schedule)[0]


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_the_principal_directions_are_numpys_right_singular_vectors(shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)) + 1
    np.testing.assert_allclose(
        abs(np.linalg.svd(x.numpy())[2][:5] @ principal_directions(x, 5).numpy()), np.eye(5), atol=1e-3
    )
    assert principal_directions(torch.cat([x[:2]] * 9), 5).shape == (shape[1], 2)
    assert principal_directions(0 * x, 5).norm() == 1


@pytest.mark.parametrize("method", ["low_rank", "boundless"])
def test_training_finds_what_pca_misses_and_stops_when_the_loss_is_flat(llama, method):
    engine = Planted(llama)
    learnt = engine.train(AUTO.model_copy(update={"method": method, "max_epochs": 200}))
    assert principal_directions(engine.source - engine.base, 3)[:3].norm() < 0.6
    assert (engine.scores(ROWS[72:], learnt.swap).argmax(-1).numpy() == engine.labels[72:]).all()
    assert learnt.stopped == "flat"
    assert engine.loss(learnt.last_part[0]) - engine.loss(learnt.last_part[1]) < 0.025
    assert 24 < len(learnt.curves) < 200 * 12
    basis = learnt.swap.basis
    torch.testing.assert_close(basis.T @ basis, torch.eye(basis.shape[1]), atol=1e-4, rtol=0)


def test_the_cap_ends_a_training_whose_loss_still_falls_and_a_round_that_raises_it_is_undone(llama):
    losses = iter(range(0, -99, -1))
    learnt = Planted(llama).train(loss=lambda _: next(losses))
    assert (learnt.stopped, len(learnt.curves)) == ("cap", 12 * 12)
    losses = iter([2, 3, 2, 2.5])  # the whole vector's comes first
    learnt = Planted(llama).train(loss=lambda _: next(losses))
    assert (learnt.stopped, len(learnt.curves)) == ("flat", 24)
    assert learnt.swap is learnt.last_part[0]


def test_a_subspace_that_is_behind_the_whole_vector_gets_three_flat_rounds(llama):
    losses = iter([1, 3, 3, 3, 2, 2, 2, 2])
    learnt = Planted(llama).train(AUTO.model_copy(update={"max_epochs": 99}), loss=lambda _: next(losses))
    assert (learnt.stopped, next(losses, None)) == ("flat", None)


def test_each_round_could_be_the_last_part():
    steps = Steps.plan(100, default_das(), AUTO.model_copy(update={"examples_per_step": 10, "max_epochs": 30}), 0.03, 0)
    assert np.diff(steps.round_ends, prepend=0).tolist() == [40, 40, 40, 60, 90, 30]
    assert 0.03 * steps.rate_factors[:40].sum() > 0.5 > 0.03 * steps.rate_factors[:40].sum() * 3 / 4


@pytest.mark.parametrize("lives", [[5], [12, 1, 13]])
def test_a_training_that_stops_by_itself_resumes_to_the_same_basis(llama, tmp_path, monkeypatch, lives):
    monkeypatch.setattr(SavedState, "due", True)
    expected, saved = Planted(llama).train(), SavedState(tmp_path / "state.safetensors", "ours")
    for steps in lives:
        with pytest.raises(KeyboardInterrupt):
            Planted(llama, steps).train(saved=saved)
    for steps in (len(expected.curves) - sum(lives), 0):
        ours = Planted(llama, steps).train(saved=saved)
        assert torch.equal(ours.swap.basis, expected.swap.basis)
        assert (ours.stopped, ours.last_turn) == (expected.stopped, expected.last_turn)


def test_bases_that_share_their_passes_learn_what_each_does_in_pyvene(model, templates, prompts):
    queries, rows, schedule = (
        some_pairs(model, templates, prompts["cloze"]),
        np.arange(5),
        default_training(method="low_rank"),
    )
    train_sets = [TrainSet(rows, rows % 3, size, start=random_rotation(32, size, columns=size)) for size in (1, 4)]
    ours, theirs = (
        train(open_engine(name, model, *queries, 1), train_sets, default_das(), schedule) for name in ("fast", "pyvene")
    )
    for train_set, a, b in zip(train_sets, ours, theirs, strict=True):
        np.testing.assert_allclose(a.curves.loss, b.curves.loss, atol=1e-4)
        assert (a.swap.basis - b.swap.basis).norm() < 0.02 * (b.swap.basis - train_set.start).norm()


@pytest.mark.parametrize(
    ("iia", "effects", "chosen"),
    [
        ([0.5, 0.68, 0.7, 0.69], [1, 2, 2, 2], 1),
        ([0.5, 0.67, 0.7, 0.69], [1, 2, 2, 2], 2),
        ([0.3, 0.3, 0.3, 0.3], [0.1, 0.2, 0.5, 0.52], 2),  # the label never wins
        ([0.3, 0.3, 0.3, 0.3], [0, 0.01, 0.05, 0.02], 0),
        ([0.7, 0.7, 0.7, 0.7], [2, 3, 5, 9], 0),  # what passes the whole vector's 2 was built
    ],
)
def test_the_size_is_the_smallest_that_does_as_well_as_any(iia, effects, chosen):
    common = {"margin_none": [0], "margin_full": 2}
    assert (
        choose_size(
            [
                pd.DataFrame(common | {"hit_subspace": a, "margin_subspace": b})
                for a, b in zip(iia, effects, strict=True)
            ]
        )
        == chosen
    )


@pytest.mark.parametrize("method", ["pca", "low_rank"])
@pytest.mark.parametrize("budget", [10**9, 150_000])
def test_one_recording_gives_each_layer_what_it_gets_alone(llama, prompts, draw, method, budget):
    from dataclasses import replace

    training = default_training(
        method=method, dimensions=[2, 8], epochs="auto", max_epochs=2, seeds=2, examples_per_step=6
    )
    pairs = [draw(split, 12, "G", "interchange") for split in ("train", "validation")]

    def run(model, layers):
        results = align(set_up(model, prompts["cloze"], layers, "response", "fast", default_das(), 0), *pairs, training)
        return pd.DataFrame(result.metrics for result in results)

    alone = pd.concat([run(llama, [0]), run(llama, [2])], ignore_index=True)
    together = run(replace(llama, budget=budget), [0, 2])
    columns = ["layer", "dimensions", "iia", "iia_permuted", "effect_subspace", "effect_max", "effect_text", "steps"]
    np.testing.assert_allclose(together[columns], alone[columns], atol=1e-3)
    assert set(together.stopped == "untrained") == {method == "pca"}
