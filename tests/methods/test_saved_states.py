"""The size and the life of a training's saved state."""

import errno
import os

import numpy as np
import pytest
import torch

from pronounlab.experiments.work import state_bytes
from pronounlab.files.resuming import SavedState
from pronounlab.methods.das import TrainSet, train
from pronounlab.methods.settings import default_das, default_training

WIDTH = 32
TRIANGLE = WIDTH * (WIDTH - 1) // 2
ROWS = np.arange(24)
FIXED = default_training(epochs=2, examples_per_step=4)
AUTO = default_training(epochs="auto", max_epochs=4, examples_per_step=4)


class Engine:
    """Reads the answer from the first three dimensions, and is killed after `steps` steps."""

    def __init__(self, model, steps):
        self.model = model
        self.steps = steps
        self.base, self.source = torch.randn(2, len(ROWS), WIDTH, generator=torch.Generator().manual_seed(0))

    def scores(self, rows, swap):
        return swap(self.base[rows], self.source[rows])[:, :3].log_softmax(-1)

    def run(self, rows, swap):
        self.steps -= 1
        if self.steps < 0:
            raise KeyboardInterrupt
        yield np.arange(len(rows)), self.scores(rows, swap)

    def held_out_loss(self, swap):
        return -float(self.scores(ROWS, swap)[ROWS, ROWS % 3].mean())


def fit(model, saved, schedule=FIXED, steps=999):
    engine = Engine(model, steps)
    das = default_das().model_copy(update={"rotation_learning_rate": 0.05})
    return train(engine, [TrainSet(ROWS, ROWS % 3, 0, saved, held_out_loss=engine.held_out_loss)], das, schedule)[0]


def count_large_entries(saved):
    return sum(array.size for array in saved.load().values() if array.size >= TRIANGLE)


@pytest.fixture
def saved(tmp_path):
    return SavedState(tmp_path / "state.safetensors", "ours")


@pytest.mark.parametrize(("schedule", "when_finished"), [(FIXED, 2), (AUTO, 3)])
def test_a_state_is_as_large_as_estimated_and_resumes_exactly(llama, saved, monkeypatch, schedule, when_finished):
    monkeypatch.setattr(SavedState, "due", True)
    expected = fit(llama, None, schedule)
    with pytest.raises(KeyboardInterrupt):
        fit(llama, saved, schedule, steps=len(expected.curves) - 1)
    assert 4 * count_large_entries(saved) == state_bytes(schedule, WIDTH)

    monkeypatch.setattr(SavedState, "due", False)
    for steps in (1, 0):
        resumed = fit(llama, saved, schedule, steps)
        assert torch.equal(resumed.swap.rotation, expected.swap.rotation)
        assert torch.equal(resumed.last_part[0].rotation, expected.last_part[0].rotation)
        assert count_large_entries(saved) == when_finished * TRIANGLE


def test_a_rotation_that_is_trained_before_a_save_is_due_leaves_no_file(llama, saved, monkeypatch, tmp_path):
    monkeypatch.setattr(SavedState, "due", False)
    fit(llama, saved)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_costs_only_the_saves(llama, saved, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(SavedState, "due", True)
    expected = fit(llama, None)
    with pytest.raises(KeyboardInterrupt):
        fit(llama, saved, steps=3)

    def fail(_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", fail)
    assert torch.equal(fit(llama, saved).swap.rotation, expected.swap.rotation)
    assert "Disk quota exceeded" in capsys.readouterr().err
    assert len(saved.load()["curves"]) == 3
    assert list(tmp_path.iterdir()) == [saved.path]


def test_a_useless_state_goes_at_once_with_what_a_killed_save_left(saved, tmp_path):
    SavedState(saved.path, "theirs").save({"curves": np.zeros(1)})
    (tmp_path / f".123.partial.{saved.path.name}").touch()
    (tmp_path / "notes.txt").touch()
    assert not saved.load()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
