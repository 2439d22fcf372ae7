import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from pronounlab.errors import InputError
from pronounlab.model import families, forward
from pronounlab.model.loading import load_model


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders / "llama", tmp_path / "copy")


def test_the_self_check_refuses_a_model_that_resumes_wrongly(folders, monkeypatch):
    monkeypatch.setattr(forward._StandIn, "forward", lambda self, hidden, *_, **__: hidden)
    with pytest.raises(InputError, match="fails the self-check"):
        load_model("mine", folders / "gpt2", device="cpu")


def test_the_self_check_notices_a_missed_sliding_window(folders, monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "gemma2", families.Family(attention="eager"))
    with pytest.raises(InputError, match="fails the self-check"):
        load_model("mine", folders / "gemma2", device="cpu")


def test_another_architecture_is_refused_by_name(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="architecture 'bert'"):
        load_model("mine", folder)


def test_pickled_weights_are_never_loaded(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        load_model("mine", folder)


def test_missing_weights_are_not_made_up(folder):
    weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    del weights["lm_head.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks weights such as lm_head"):
        load_model("mine", folder)


@pytest.mark.parametrize("name", ["llama", "gpt2", "qwen2"])
def test_a_missing_tokenizer_is_not_made_up(folders, tmp_path, name):
    folder = shutil.copytree(folders / name, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError, match="tokenizer"):
        load_model("mine", folder)
