"""Equal trainings and evaluations run once, and give what they would have given by themselves."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pronounlab.engine.forward import hooked
from pronounlab.engine.rotations import random_rotation
from pronounlab.engine.subspaces import LowRankIntervention
from pronounlab.experiments.asking import pair_task
from pronounlab.experiments.job import Job
from pronounlab.experiments.subspaces.settings import Alignment, earlier_that_agrees
from pronounlab.experiments.subspaces.training import train_in_full
from pronounlab.experiments.subspaces.transfer import FrozenRotation, apply_frozen
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata, write_frame
from pronounlab.methods.evaluation import Evaluator, TrainedSubspace
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS

OUTPUTS = {"rotation": "safetensors", "table": "parquet", "curves": "curves.parquet", "answers": "answers.parquet"}


@contextmanager
def tokens_through(model, layer):
    """Yield a list that gets the number of tokens of each pass through this block."""
    counts = []
    with hooked(outputs={model.blocks[layer].self_attn.q_proj: lambda output: counts.append(output.shape[1])}):
        yield counts


def subspace(seed):
    return TrainedSubspace(LowRankIntervention(random_rotation(32, seed, columns=4)))


@pytest.mark.parametrize("protocol", ["table1", "released"])
def test_mechanisms_are_taken_to_agree_exactly_where_their_sources_and_labels_do(stored, protocol):
    for dataset, pairs in stored(protocol).groupby("dataset"):
        values = {name: pairs[[f"{name}_p", f"{name}_other_p", f"{name}_label"]].to_numpy() for name in MECHANISMS}
        for index, mechanism in enumerate(MECHANISMS):
            equal = [name for name in MECHANISMS[:index] if np.array_equal(values[name], values[mechanism])]
            assert [earlier_that_agrees(mechanism, dataset)] == (equal or [None])


def test_an_equal_training_is_taken_over_and_is_what_it_would_have_been(
    llama, prompts, templates, stored, defaults, tmp_path
):
    main = defaults.conditions["main"]
    alignment = Alignment(site="response", engine="fast", das=main.das, seed=0)
    training = main.training.model_copy(update={"rows": 6, "evaluation_rows": 6, "epochs": 1, "seeds": 1})
    write_frame(stored("table1").query("dataset == 'GS'"), tmp_path / "GS.parquet", {})

    def train(name, mechanism, layers, agreeing=()):
        search = pd.DataFrame({"mechanism": MECHANISMS, "layer": layers, "selected": True})
        write_frame(search, tmp_path / "search.parquet", {})
        inputs = SimpleNamespace(pairs=[tmp_path / "GS.parquet"], layers=tmp_path / "search.parquet", agreeing=agreeing)
        outputs = SimpleNamespace(**{key: tmp_path / f"{name}.{suffix}" for key, suffix in OUTPUTS.items()})
        job = Job({"mechanism": mechanism, "dataset": "GS"}, inputs, outputs, identity=name, provenance={})
        with tokens_through(llama, 3) as counts:
            train_in_full(job, llama, prompts["cloze"], templates, alignment, training, control_rows=None)
        return outputs, sum(counts)

    first, _ = train("first", "G", layers=[1, 0, 1])
    taken, taken_tokens = train("taken", "S", layers=[1, 0, 1], agreeing=list(vars(first).values()))
    alone, alone_tokens = train("alone", "S", layers=[2, 0, 1])
    assert taken_tokens == 0 < alone_tokens
    for name in ("table", "curves", "answers"):
        pd.testing.assert_frame_equal(read_frame(getattr(taken, name)), read_frame(getattr(alone, name)), atol=1e-4)
    np.testing.assert_equal(read_arrays(taken.rotation).keys(), read_arrays(alone.rotation).keys())
    np.testing.assert_allclose(
        read_arrays(taken.rotation)["rotation"], read_arrays(alone.rotation)["rotation"], atol=1e-4
    )
    assert read_metadata(taken.rotation) | {"seconds": 0} == read_metadata(alone.rotation) | {"seconds": 0}


@pytest.mark.parametrize(("protocol", "mechanism"), [("table1", "G"), ("interchange", "R")])
def test_transfer_does_not_repeat_the_answers_of_a_training(llama, prompts, draw, protocol, mechanism):
    pairs = draw("test", 6, "GR", protocol)
    trained_on = pairs[pairs.mechanism == mechanism][1:]
    evaluator = Evaluator(llama, pair_task(llama, prompts["cloze"], "response"), trained_on, [1], "fast")
    known = evaluator.with_controls(subspace(0), evaluator.pairs.label.notna(), draws=1, seed=0)

    def transfer(answers):
        rotation = FrozenRotation(mechanism, "any", 1, "response", subspace(0), answers)
        with tokens_through(llama, 3) as counts:
            return apply_frozen(llama, prompts["cloze"], pairs, [rotation], "fast", 1, 0), sum(counts)

    reused, reusing_tokens = transfer(known)
    afresh, all_tokens = transfer(None)
    pd.testing.assert_frame_equal(reused, afresh, atol=1e-4)
    assert reusing_tokens < all_tokens


def test_the_controls_run_no_prompt_again_and_a_second_subspace_runs_only_what_depends_on_it(llama, prompts, draw):
    evaluator = Evaluator(llama, pair_task(llama, prompts["cloze"], "response"), draw("test", 6, "G"), [1], "fast")
    every_pair = evaluator.pairs.label.notna()
    with tokens_through(llama, 0) as below, tokens_through(llama, 2) as above:
        evaluator.with_controls(subspace(0), every_pair, draws=2, seed=0)
        above.clear()
        evaluator.with_controls(subspace(1), every_pair, draws=2, seed=0)
    assert below == []
    suffixes = evaluator.recorded.kept.suffix.lengths[evaluator.rows]
    assert sum(above) == 3 * suffixes.sum()  # the subspace from both sources, and its complement


def test_schedules_share_a_positive_control_only_if_all_that_decides_it_is_equal(defaults):
    main = defaults.conditions["main"]

    def first(control_rows, **changes):
        like_search = main.overlap.model_copy(update=main.search.model_dump(exclude={"every", "permuted"}) | changes)
        condition = main.model_copy(update={"overlap": like_search, "control_rows": control_rows})
        return condition.first_with_same_control("overlap")

    assert first(None, seeds=5, validation_rows=7) == "search"
    assert first(30, evaluation_rows=7) == "search"
    assert first(None, evaluation_rows=7) == "overlap"
    assert first(30, examples_per_step=5) == "overlap"
