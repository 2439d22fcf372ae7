import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, Gemma3Config, Gemma3ForConditionalGeneration

from pronounlab import mask_neurons
from pronounlab.engine import forward
from pronounlab.engine.loading import load_model
from pronounlab.errors import InputError
from pronounlab.locations import PACKAGE
from pronounlab.models import families
from pronounlab.models.hub import read_shape
from pronounlab.study.fingerprint import fingerprint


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


@pytest.mark.parametrize("original_layout", [True, False])
def test_gemma_3_is_loaded_without_its_vision_tower(folders, tmp_path, original_layout):
    folder = shutil.copytree(folders / "gemma3", tmp_path / "copy")
    vision = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 4,
        "patch_size": 2,
    }
    config = Gemma3Config(
        text_config=AutoConfig.from_pretrained(folder).to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    whole = Gemma3ForConditionalGeneration(config).eval().requires_grad_(False)
    whole.save_pretrained(folder, save_original_format=original_layout)
    model, tokens = load_model("mine", folder, device="cpu"), torch.arange(5, 25)[None]
    torch.testing.assert_close(model.network(tokens).logits, whole(tokens).logits)
    assert read_shape("mine", folder, None)[:2] == (4, 32)
    neurons = pd.DataFrame({"gender": "neutral", "layer": 1, "neuron": range(96)})
    with mask_neurons(whole, neurons, "feminine"), mask_neurons(model.network, neurons, "feminine"):
        masked = whole(tokens).logits
        torch.testing.assert_close(model.network(tokens).logits, masked)
    assert not torch.allclose(masked, whole(tokens).logits, atol=1e-2)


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


def test_importing_pyvene_fetches_no_kernel_from_the_hub_and_prints_no_data():
    pytest.importorskip("kernels")
    code = "import kernels; kernels.get_kernel = lambda *a, **k: print('fetched'); import pronounlab.engine.reference"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""


def test_no_kernel_is_taken_from_the_hub(model):
    """It would be remote code, and on a GPU node without a network no model would load."""
    assert not model.network.use_kernels


def test_rewording_the_hint_about_cuda_leaves_results_fresh(tmp_path):
    original = (PACKAGE / "models" / "loading.py").read_text()
    reworded = original.replace("It sees no card.", "No card is seen.").replace("built without CUDA", "built for CPUs")
    assert "No card is seen." in reworded
    assert "built for CPUs" in reworded
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("data", "__pycache__"))
    (copy / "models" / "loading.py").write_text(reworded)
    assert fingerprint("engine.loading", package=copy) == fingerprint("engine.loading")
