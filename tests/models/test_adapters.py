import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from pronounlab import InputError, Model
from pronounlab.engine.forward import hooked
from pronounlab.engine.loading import load_named
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query
from pronounlab.models.hub import fetch
from pronounlab.study.config import read_study
from pronounlab.study.models import Models

TEXT = "The pilot said that she was late"


def save_adapter(base, folder, seed=0, targets=("q_proj", "o_proj", "down_proj")):
    """Returns the adapted model, as plain peft runs it."""
    torch.manual_seed(seed)
    config = peft.LoraConfig(r=2, lora_alpha=4, target_modules=list(targets), init_lora_weights=False)
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).eval()
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted


def logp(network, tokenizer):
    tokens = torch.tensor(tokenizer.encode(TEXT))
    return network(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None]).sum().item()


@pytest.fixture
def base(folders, tmp_path):
    return shutil.copytree(folders / "llama", tmp_path / "base")


@pytest.mark.parametrize("where", ["alone", "beside", "named", "on the head", "bfloat16"])
def test_an_adapter_is_the_model_that_peft_makes_of_it(base, tmp_path, where):
    folder = base if where == "beside" else tmp_path / "lora"
    adapted = save_adapter(base, folder, targets=["lm_head"] if where == "on the head" else ["o_proj", "down_proj"])
    if where == "named":
        model = Model.load(base.rename(tmp_path / "moved"), adapter=folder)
        with pytest.raises(InputError, match=r"is for .*base, which is not there"):
            Model.load(folder)
    else:
        model = Model.load(folder, precision="bfloat16" if where == "bfloat16" else "float32")
    expected = logp(adapted, model.tokenizer)
    assert model.score(TEXT).logp.item() == pytest.approx(expected, abs=0.3 if where == "bfloat16" else 1e-3)
    with adapted.disable_adapter():
        assert abs(logp(adapted, model.tokenizer) - expected) > 0.5


EMBEDDINGS = ["embed_tokens", "lm_head"]
#: For each kind of adapter: peft's options, and the number of tokens that its model was given.
KINDS = {
    "a bias": ({"lora_bias": True}, None),
    "repeated layers": ({"layer_replication": [[0, 3], [1, 4]]}, None),
    "added tokens, trained whole": ({"modules_to_save": EMBEDDINGS}, 1032),
    "added tokens, adapted": ({"target_modules": ["o_proj", *EMBEDDINGS]}, 1032),
    "added tokens, trained singly": ({"trainable_token_indices": [1024, 1025]}, 1032),
    "added tokens, not trained": ({}, 1032),
    "fewer tokens": ({"modules_to_save": EMBEDDINGS}, 1020),
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("family", ["llama", pytest.param("gemma2", marks=pytest.mark.slow)])  # untied, and tied
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_lora_scores_as_in_peft(folders, tmp_path, kind, family):
    options, vocabulary = KINDS[kind]
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_pretrained(folders / family, attn_implementation="eager")
    network.resize_token_embeddings(vocabulary, mean_resizing=False)
    adapted = peft.get_peft_model(network, peft.LoraConfig(**{"r": 2, "target_modules": ["o_proj"]} | options)).eval()
    if kind == "repeated layers" and family == "gemma2":  # which peft alone cannot run
        network.config.layer_types = [network.config.layer_types[layer] for layer in (0, 1, 2, 1, 2, 3)]
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(tmp_path, save_embedding_layers=vocabulary is not None)

    model = Model.load(tmp_path)
    assert model.score(TEXT).logp.item() == pytest.approx(logp(adapted, model.tokenizer), abs=1e-3)
    assert model.layers == len(network.model.layers)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{"target_modules": ["lm_head"]}, {"modules_to_save": ["lm_head"]}])
def test_an_adapted_head_gives_its_options_logits_in_float32(folders, tmp_path, options):
    network = AutoModelForCausalLM.from_pretrained(folders / "llama")
    matrix = network.lm_head.weight.detach().bfloat16().double()  # a new adapter leaves it as it is
    config = peft.LoraConfig(**{"r": 2, "target_modules": ["o_proj"]} | options)
    peft.get_peft_model(network, config).save_pretrained(tmp_path)
    model = load_named(str(tmp_path), precision="bfloat16", device="cpu")

    normalised = []
    with hooked(outputs={model.network.model.norm: normalised.append}):
        (scores,) = score(model, [Query((5, 6, 7), ((20,), (21,), (22,)), 2)])
    logits = matrix[20:23] @ normalised[0][0, -1].double()
    assert scores - scores[0] == pytest.approx((logits - logits[0]).tolist(), abs=1e-5)


def test_added_tokens_get_no_random_embeddings(folders, tmp_path):
    network = AutoModelForCausalLM.from_pretrained(folders / "llama")
    network.resize_token_embeddings(1032, mean_resizing=False)
    config = peft.LoraConfig(r=2, target_modules=["o_proj"], modules_to_save=["embed_tokens"])
    peft.get_peft_model(network, config).save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(InputError, match="adds tokens, but lacks"):
        Model.load(tmp_path)


@pytest.mark.parametrize("form", ["alone", "beside", "named"])
def test_retraining_an_adapter_or_its_base_makes_it_another_model(base, tmp_path, config, form):
    folder = base if form == "beside" else tmp_path / "lora"
    entry = {"path": str(base), "adapter": str(folder)} if form == "named" else str(folder)
    config["fidelity"]["models"] = [entry]

    def identify():
        return json.dumps(Models(read_study(config)).identify(folder.name))

    seen = []
    for seed in (0, 1, 1):
        save_adapter(base, folder, seed, ["o_proj"]) if form != "beside" or not seen else None
        if form == "beside":
            save_file(
                {key: value * 0 + seed for key, value in load_file(base / "adapter_model.safetensors").items()},
                base / "adapter_model.safetensors",
            )
        seen.append(identify())
    recorded = fetch("mine", folder=str(folder))
    save_file(
        {key: 2 * value for key, value in load_file(base / "model.safetensors").items()}, base / "model.safetensors"
    )
    assert seen[0] != seen[1] == seen[2] != identify()
    with pytest.raises(InputError, match="no longer the one"):
        recorded.locate()


@pytest.mark.parametrize("fault", ["a weight lacks", "another model", "prompt tuning", "pickled", "cut short"])
def test_an_adapter_that_would_do_less_than_it_says_is_refused(base, folders, tmp_path, fault):
    folder = tmp_path / "lora"
    save_adapter(base, folder)
    weights, about = folder / "adapter_model.safetensors", folder / "adapter_config.json"
    if fault == "a weight lacks":
        save_file(dict(list(load_file(weights).items())[1:]), weights)
    elif fault == "prompt tuning":
        about.write_text(about.read_text().replace('"LORA"', '"PROMPT_TUNING"'))
    elif fault == "pickled":
        weights.rename(folder / "adapter_model.bin")
    elif fault == "cut short":
        weights.write_bytes(weights.read_bytes()[:-20])
    with pytest.raises(InputError, match="lora"):
        Model.load(folders / "qwen3" if fault == "another model" else base, adapter=folder)
