"""Each kind of model job on two pretend cards. tests/workflow/test_cards.py runs a whole study on them."""

from functools import partial

import pretend_cards
import pytest
import torch

from pronounlab.engine.loading import load_model, plain_attention
from pronounlab.selftest.trials import TRIALS, das

JOBS = {**TRIALS, "pyvene": partial(das, engine="pyvene")}


@pytest.fixture
def cards(monkeypatch):
    constructors, operations = pretend_cards.install(monkeypatch.setattr)
    with constructors, operations:
        yield


def test_the_cards_refuse_what_cuda_refuses(cards):
    first, second = (torch.arange(3, device=card) for card in pretend_cards.CARDS)
    assert (first + second.to(first.device))[torch.tensor([2])].tolist() == [4]
    for mistake in (lambda: first + second, lambda: first + torch.arange(3), lambda: first[second]):
        with pytest.raises(RuntimeError, match="mixes the devices"):
            mistake()


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("name", ["gemma2", pytest.param("gpt2", marks=pytest.mark.slow)])
def test_a_sharded_model_gives_what_plain_transformers_gives(folders, request, name, job):
    model = load_model(name, folders / name, device="cpu")
    request.getfixturevalue("cards")
    model = pretend_cards.shard(model)
    assert model.devices == "meta:0, meta:1"
    trial = JOBS[job](model, 0)
    result = trial.run()
    with plain_attention(model), torch.no_grad():
        assert trial.compare(result).abs().max() < 1e-4
