"""Without a GPU, torch's `meta` device stands in for one: reading its tensors fails, and so does mixing devices."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import open_engine, some_pairs
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pronounlab.methods.das import TrainSet, TrainState, find_gradients


class Waits(TorchDispatchMode):
    """Counts the operations at which a host would wait for a card: blocking copies, and indices from the host."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        devices = {x.device for x in tree_leaves((arguments, keywords)) if isinstance(x, torch.Tensor) and x.ndim}
        if operation is torch.ops.aten._to_copy.default and not keywords.get("non_blocking"):
            devices.add(keywords.get("device", arguments[0].device))
        self.count += len(devices) > 1
        return operation(*arguments, **keywords)


@pytest.fixture
def on_card(model, templates, prompts, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    network = deepcopy(model.network).to("meta", torch.bfloat16)
    for module in network.modules():
        if isinstance(module, torch.nn.Linear):
            module.__class__ = torch.nn.Linear  # not the CPU's own kernel
    bases, sources = some_pairs(model, templates, prompts["cloze"])
    return replace(model, network=network, tokens_per_batch=100), bases, sources


def test_a_step_finds_its_gradients_without_waiting(on_card, defaults):
    main, rows = defaults.conditions["main"], np.arange(5)
    state, other = (TrainState(on_card[0], TrainSet(rows, rows % 3, seed), main.das, main.search) for seed in (0, 1))
    engine = open_engine("fast", *on_card, 1)
    with Waits() as waits:
        find_gradients(engine, [state, other])
    assert waits.count == 0
    assert state.learner.rotation.lower.grad.is_meta
    with Waits() as waits:
        state.learner.rotation.lower[rows]
    assert waits.count == 1
