from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from oracles import handles, mlp_output

from pronounlab.experiments.behaviour.accuracy import answer
from pronounlab.experiments.behaviour.sample import behaviour_sample
from pronounlab.experiments.behaviour.stereotypes import probe_tasks
from pronounlab.experiments.bridge.masking import bridge
from pronounlab.experiments.neurons.masking import without


def test_the_bridge_against_a_plain_hook(llama, prompts, templates):
    few, prompt = replace(templates, tasks=templates.tasks[:30]), prompts["cloze"]
    instances = behaviour_sample(few, [1], 60, "stratified", 0)
    neurons = pd.DataFrame({"gender": ["feminine"] * 60 + ["neutral"] * 36, "layer": 0, "neuron": range(96)})
    masks = {
        "feminine": (partial(without, llama, neurons, "feminine"), partial(without, llama, neurons[:0], "feminine"))
    }
    accuracy, stereotypes = bridge(llama, prompt, few, instances, "task", masks, 0)

    def observe():
        answers = answer(llama, prompt, instances).query("g == 'she'")
        return (answers.prediction == "she").mean(), probe_tasks(llama, prompt, few).p_she.mean()

    def zero(_, inputs):
        inputs[0][..., :60] = 0

    with handles(mlp_output(llama.network, 0).register_forward_pre_hook(zero)):
        masked = observe()
    changes = [after - before for after, before in zip(masked, observe(), strict=True)]
    assert all(changes)
    for row, change in zip(
        (accuracy.query("group == 'she'"), stereotypes.query("pronoun == 'she'")), changes, strict=True
    ):
        assert [row.delta.item(), row.effect.item()] == pytest.approx([change] * 2)
