from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import PRONOUNS, edited_scores, open_engine, option_scores, some_pairs
from transformers import get_linear_schedule_with_warmup

from pronounlab.engine.rotations import random_rotation
from pronounlab.errors import InputError
from pronounlab.experiments.asking import encode_pairs
from pronounlab.experiments.subspaces.training import set_up
from pronounlab.experiments.subspaces.transfer import FrozenRotation, apply_frozen, transfer_matrix
from pronounlab.files.artifacts import read_arrays, write_arrays
from pronounlab.files.resuming import SavedState
from pronounlab.methods.das import TrainSet, group_size, train
from pronounlab.methods.evaluation import TrainedSubspace
from pronounlab.methods.schedules import deal_steps, warm_up_and_decay
from pronounlab.methods.settings import default_training
from pronounlab.methods.subspaces import align

SHORT = default_training(epochs=2, examples_per_step=5, permuted=False, seeds=1)


@pytest.fixture(scope="module")
def aligned(prompts, draw, defaults):
    def run(model, engine="fast", seed=0):
        setup = set_up(model, prompts["cloze"], [1], "pronoun", engine, defaults.conditions["main"].das, seed)
        return align(setup, draw("train", 12), draw("test", 12), SHORT)

    return run


class Planted:
    """A model whose answer is read from the first three of 32 dimensions; the others are noise."""

    def __init__(self, model):
        generator = torch.Generator().manual_seed(0)
        self.model, self.labels = model, np.arange(96) % 3
        self.base, self.source = torch.randn(2, 96, 32, generator=generator)
        self.base[:, :3], self.source[:, :3] = 3 * torch.eye(3)[(self.labels + 1) % 3], 3 * torch.eye(3)[self.labels]

    def run(self, rows, swap):
        yield np.arange(len(rows)), swap(self.base[rows], self.source[rows])[:, :3].log_softmax(-1)


@pytest.mark.parametrize("parametrisation", ["cayley", "matrix_exp"])
def test_training_finds_a_planted_subspace(llama, defaults, parametrisation):
    das = defaults.conditions["main"].das.model_copy(
        update={"parametrisation": parametrisation, "rotation_learning_rate": 0.02, "temperature": (5, 0.1)}
    )
    engine, rows = Planted(llama), np.arange(96)
    train_set = TrainSet(rows[:72], engine.labels[:72], 0)
    ((swap, curves, *_),) = train(engine, [train_set], das, SHORT.model_copy(update={"epochs": 20}))
    ((_, scores),) = engine.run(rows[72:], swap)
    assert (scores.argmax(-1).numpy() == engine.labels[72:]).all()
    assert swap.dimensions < 16  # where it started
    contrasts = torch.tensor([[1.0, -1, 0], [0, 1, -1]]) / 2**0.5
    assert (contrasts @ swap.rotation[:3, : swap.dimensions]).norm(dim=1).min() > 0.9
    torch.testing.assert_close(swap.rotation @ swap.rotation.T, torch.eye(32), atol=1e-4, rtol=0)
    assert curves.temperature.iloc[[0, -1]].tolist() == [5, 0.1]


class Killed(Planted):
    """After `steps` steps."""

    def __init__(self, model, steps):
        super().__init__(model)
        self.left = steps

    def run(self, rows, swap):
        self.left -= 1
        if self.left < 0:
            raise KeyboardInterrupt
        return super().run(rows, swap)


@pytest.fixture
def resumable(llama, defaults, tmp_path, monkeypatch):
    monkeypatch.setattr(SavedState, "due", True)

    def run(steps, identity="ours", parametrisation="cayley"):
        """Trains for at most `steps` of ten."""
        engine, saved = Killed(llama, steps), identity and SavedState(tmp_path / "state.safetensors", identity)
        das = defaults.conditions["main"].das.model_copy(update={"parametrisation": parametrisation})
        return train(engine, [TrainSet(np.arange(23), engine.labels, 0, saved)], das, SHORT)[0][:2]

    return run


@pytest.mark.parametrize("parametrisation", ["cayley", "matrix_exp"])
@pytest.mark.parametrize("lives", [[1], [5], [2, 0, 3, 4], [9]])
def test_training_that_is_killed_resumes_to_the_very_same_rotation(resumable, lives, parametrisation):
    swap, curves = resumable(10, None, parametrisation)
    for steps in lives:
        with pytest.raises(KeyboardInterrupt):
            resumable(steps, parametrisation=parametrisation)
    for steps in (10 - sum(lives), 0):
        ours, our_curves = resumable(steps, parametrisation=parametrisation)
        assert torch.equal(ours.rotation, swap.rotation)
        assert torch.equal(ours.boundary, swap.boundary)
        assert our_curves.equals(curves)


def test_foreign_or_damaged_state_is_never_resumed(resumable, tmp_path, capsys):
    resumable(10)
    with pytest.raises(KeyboardInterrupt):
        resumable(9, "theirs")
    path = tmp_path / "state.safetensors"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(KeyboardInterrupt):
        resumable(9, "theirs")
    messages = capsys.readouterr().err
    assert "from other code, settings or inputs" in messages
    assert "truncated" in messages


def test_a_loss_that_is_not_finite_stops_training(llama, defaults):
    engine = Planted(llama)
    engine.source[3] = torch.nan
    with pytest.raises(InputError, match="not finite"):
        train(engine, [TrainSet(np.arange(96), engine.labels, 0)], defaults.conditions["main"].das, SHORT)


@pytest.fixture(scope="module")
def queries(llama, templates, prompts):
    return some_pairs(llama, templates, prompts["cloze"], rows=14)


def train_sets(saved=lambda _: None):
    """They overlap in their rows, and take 6, 6, 2 and 4 steps."""
    rows = [np.arange(14), np.arange(14), np.array([3, 3, 9]), np.arange(13, 5, -1)]
    return [TrainSet(own, (own + at) % 3, at // 2, saved(at)) for at, own in enumerate(rows)]


@pytest.mark.parametrize("budget", [10**9, 100_000])
def test_rotations_that_share_their_passes_learn_what_each_does_alone_in_pyvene(llama, queries, defaults, budget):
    das = defaults.conditions["main"].das
    engine = open_engine("fast", replace(llama, tokens_per_batch=4096, budget=budget), *queries, 1)
    assert group_size(engine, das, SHORT) >= 4
    for train_set, (swap, curves, *_) in zip(train_sets(), train(engine, train_sets(), das, SHORT), strict=True):
        ((alone, expected, *_),) = train(open_engine("pyvene", llama, *queries, 1), [train_set], das, SHORT)
        np.testing.assert_allclose(curves, expected, atol=1e-4)
        # Adam magnifies rounding where a gradient is all but zero.
        moved = (alone.rotation - random_rotation(32, train_set.seed)).norm()
        assert (swap.rotation - alone.rotation).norm() < 0.02 * moved


def test_no_more_rotations_share_a_pass_than_fit_it_and_the_memory(llama, queries, defaults):
    def size(**limits):
        return group_size(
            open_engine("fast", replace(llama, **limits), *queries, 1), defaults.conditions["main"].das, SHORT
        )

    step = 5 * np.mean([len(base.context) - base.site for base in queries[0]])
    assert [size(tokens_per_batch=int(step * steps)) for steps in (0.5, 1.9, 3.5)] == [1, 1, 3]
    assert size(room=0) == 1


@pytest.mark.parametrize("steps", [2, 3, 5])
def test_rotations_that_share_their_passes_resume_exactly(llama, queries, defaults, tmp_path, monkeypatch, steps):
    """A save is due after the third step alone, which is one step after a rotation has ended."""
    monkeypatch.setattr(SavedState, "due", property(lambda _: len(calls) == 3))
    das, engine = (
        defaults.conditions["main"].das,
        open_engine("fast", replace(llama, tokens_per_batch=4096), *queries, 1),
    )
    saving = train_sets(lambda at: SavedState(tmp_path / f"{at}.safetensors", "ours"))
    expected, calls = train(engine, train_sets(), das, SHORT), []

    def run_each(*arguments, plain=engine.run_each):
        calls.append(arguments)
        if len(calls) == steps + 1:
            raise KeyboardInterrupt
        return plain(*arguments)

    engine.run_each = run_each
    with pytest.raises(KeyboardInterrupt):
        train(engine, saving, das, SHORT)
    for ours, theirs in zip(train(engine, saving, das, SHORT), expected, strict=True):
        assert torch.equal(ours[0].rotation, theirs[0].rotation)
        assert torch.equal(ours.last_part[0].rotation, theirs.last_part[0].rotation)
        assert ours[1].equals(theirs[1])
    assert len(calls) == 6 + 1 + (steps if steps < 3 else steps - 3)


def test_the_engine_the_batch_and_the_budget_do_not_change_training(llama, aligned):
    reference = aligned(llama)
    for others in (aligned(llama, "pyvene"), aligned(replace(llama, tokens_per_batch=40, budget=100_000))):
        for ours, theirs in zip(reference, others, strict=True):
            np.testing.assert_allclose(ours.curves.loss, theirs.curves.loss, atol=1e-4)
            np.testing.assert_allclose(ours.answers.logp_she, theirs.answers.logp_she, atol=1e-3)
            torch.testing.assert_close(ours.trained.swap.rotation, theirs.trained.swap.rotation, atol=1e-3, rtol=0)
    assert not torch.allclose(
        aligned(llama, seed=1)[0].trained.swap.rotation, reference[0].trained.swap.rotation, atol=0.1
    )


def test_a_stored_rotation_gives_the_answers_that_it_gave_when_trained(llama, aligned, prompts, draw, tmp_path):
    result = aligned(llama)[1]
    write_arrays(result.trained.to_arrays(), tmp_path / "R.safetensors", {})
    trained = TrainedSubspace.from_arrays(read_arrays(tmp_path / "R.safetensors"), llama.device)
    swap, tested = trained.swap, draw("test", 12, "R")
    rotations = [FrozenRotation("R", "GS", 1, "pronoun", trained), FrozenRotation("G", "RS", 2, "response", trained)]
    answers = apply_frozen(llama, prompts["cloze"], tested, rotations, "fast", 1, 0)
    np.testing.assert_allclose(answers.logp_he[:12], result.answers.logp_he, atol=1e-5)

    bases, sources, _ = encode_pairs(llama, prompts["cloze"], tested, "response")
    after = [edited_scores(llama.network, b, s, 2, swap).argmax() for b, s in zip(bases, sources, strict=True)]
    before = [option_scores(llama.network, base).argmax() for base in bases]
    expected = pd.DataFrame({"iia": np.array(PRONOUNS)[after] == tested.label, "unchanged": np.equal(after, before)})
    table = transfer_matrix(answers, 0).query("rotation == 'G'")
    np.testing.assert_allclose(table[["iia", "unchanged"]], expected.groupby(tested.dataset).mean())


def test_each_epoch_sees_each_row_once():
    steps = deal_steps(12, 2, 5, 0)
    assert [len(step) for step in steps] == [5, 5, 2] * 2
    assert sorted(np.concatenate(steps[:3])) == list(range(12)) != np.concatenate(steps[3:]).tolist()


def test_the_schedule_is_the_usual_linear_one():
    theirs = get_linear_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 4, 45).lr_lambdas[0]
    assert list(map(warm_up_and_decay(45, 0.1), range(46))) == list(map(theirs, range(46)))


def test_the_last_part_of_a_training_has_a_third_of_its_learning_rate(llama, defaults):
    """Twelve steps at 12, 11, ... 1 twelfths of the rate. The last seven have 28 of those 78, and the last six 21."""
    das, engine = defaults.conditions["main"].das.model_copy(update={"warmup": 0}), Planted(llama)
    seen, plain = [], engine.run
    engine.run = lambda rows, swap: seen.append(swap.rotation.detach()) or plain(rows, swap)
    schedule = SHORT.model_copy(update={"epochs": 1, "examples_per_step": 8})
    (learnt,) = train(engine, [TrainSet(np.arange(96), engine.labels, 0)], das, schedule)
    assert torch.equal(learnt.last_part[0].rotation, seen[5])
    assert learnt.last_turn == pytest.approx(0.001 * 28 / 12 * 32**0.5)
