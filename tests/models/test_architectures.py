"""Models that are not listed, folders that are broken, and scores that must depend on nothing else."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from pronounlab import InputError, Model, Pairs, Site, patch
from pronounlab.engine.loading import borrow_model
from pronounlab.engine.messages import Message
from pronounlab.engine.tokens import encode_messages
from pronounlab.models.catalogue import Shape

TEXT = "The pilot said that she was late, and that the nurse had been waiting at the door since the morning"
SIZES = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 4}
SIZES |= {"intermediate_size": 48, "vocab_size": 1024, "max_position_embeddings": 256, "initializer_range": 0.15}
SIZES |= dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)


@pytest.fixture(scope="module")
def tokenizer(folders):
    return AutoTokenizer.from_pretrained(folders / "llama")


def build(kind, **options):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SIZES | options)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval().requires_grad_(False)


def logp(network, tokenizer, text=TEXT):
    tokens = torch.tensor(tokenizer.encode(text))
    return network(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None]).sum().item()


@pytest.mark.filterwarnings("ignore:.*may not do this task")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("phi", {}),
        ("starcoder2", {"sliding_window": 6}),
        ("olmo3", {"sliding_window": 6}),
        ("granite", {"logits_scaling": 2.0, "residual_multiplier": 0.5}),
        ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.15}),
    ],
)
def test_an_unlisted_decoder_is_served_by_its_module_names(tokenizer, tmp_path, kind, options):
    network = build(kind, **options)
    network.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    model = Model.load(tmp_path, batch_size=16)
    texts = [TEXT, TEXT[:40] + "it rained"]
    np.testing.assert_allclose(
        model.score(texts).logp, [logp(network, model.tokenizer, text) for text in texts], atol=1e-3
    )
    pairs = Pairs(
        pd.DataFrame(
            [[TEXT, TEXT.replace("she", "he"), "she", "he"]], columns=["base", "source", "base_answer", "source_answer"]
        )
    )
    expected = [
        logp(network, model.tokenizer, f"{text} {word}") for text in pairs.frame.iloc[0, :2] for word in ("she", "he")
    ]
    assert patch(model, pairs, Site(3)).effect.item() == pytest.approx(np.dot(expected, [1, -1, -1, 1]), abs=1e-3)
    assert patch(model, pairs, [Site(layer, "head") for layer in range(4)]).effect.abs().max() > 1e-4


def test_the_user_gives_the_paths_that_no_usual_name_finds(tokenizer):
    network = build("phi")
    for block in network.model.layers:
        block.mixer = block._modules.pop("self_attn")
        block.__dict__["self_attn"] = block.mixer.forward  # which its own code calls, and which is no module
    with pytest.raises(InputError, match=r"`head_projection` was not found.*mixer\.dense"):
        Model(network, tokenizer)
    with pytest.raises(InputError, match="is not its 4 heads' outputs"):
        Model(network, tokenizer, modules={"head_projection": "mlp.fc2"})
    model = Model(network, tokenizer, modules={"head_projection": "mixer.dense"})
    assert model.score(TEXT).logp.item() == pytest.approx(logp(network, tokenizer), abs=1e-3)


GEMMA = {"head_dim": 8, "vocab_size_per_layer_input": 1024, "layer_types": ["sliding_attention", "full_attention"] * 2}
GEMMA_3N = GEMMA | {
    "hidden_size_per_layer_input": 8,
    "num_kv_shared_layers": 0,
    "activation_sparsity_pattern": [0.0] * 4,
}
GEMMA_4 = GEMMA | {"hidden_size_per_layer_input": 0, "global_head_dim": 8}


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        ("bloom", {}, "attention interface"),
        ("xglm", {"ffn_dim": 48}, "attention interface"),
        ("gpt_neo", {"attention_types": [[["global", "local"], 2]], "num_layers": 4}, "attention interface"),
        ("mamba", {}, "recurrent"),
        ("lfm2", {"full_attn_idxs": [1, 3]}, "convolutional"),
        ("electra", {"embedding_size": 32}, "encoder"),
        (
            "llama4_text",
            {"num_local_experts": 2, "intermediate_size_mlp": 48, "head_dim": 8},
            "place in the whole batch",
        ),
        ("gemma3n_text", GEMMA_3N, "more than one vector"),
        ("gemma4_text", GEMMA_4 | {"global_head_dim": 16}, "heads of its layer 1 differ"),
        ("gemma4_text", GEMMA_4 | {"num_kv_shared_layers": 2}, "layer 2 has no keys"),
    ],
)
def test_a_model_that_the_engine_cannot_run_is_refused_for_the_true_reason(tokenizer, tmp_path, kind, options, reason):
    network = build(kind, **options)
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=reason):
        Model(network, tokenizer)
    with pytest.raises(InputError, match=reason):
        Model.load(tmp_path)


def test_attention_sinks_count_and_an_mlp_that_gives_more_is_no_site(tokenizer):
    network = build("gpt_oss", head_dim=8, num_local_experts=2, num_experts_per_tok=2, sliding_window=6)
    model = Model(network, tokenizer)
    assert model.score(TEXT).logp.item() == pytest.approx(logp(network, tokenizer), abs=1e-3)
    with pytest.raises(InputError, match="no `mlp`"), model.edit(Site(1, "mlp_output")):
        model.score(TEXT)


@pytest.mark.parametrize(
    ("kind", "attention_end", "mlp_end"),
    [
        ("llama", "self_attn.o_proj", "mlp"),
        ("olmo2", "post_attention_layernorm", "post_feedforward_layernorm"),
        ("glm4", "post_self_attn_layernorm", "post_mlp_layernorm"),
    ],
)
def test_a_sublayer_ends_with_the_norm_that_follows_it(tokenizer, kind, attention_end, mlp_end):
    model = borrow_model(kind, build(kind, head_dim=8), tokenizer)
    assert model.sublayer_end(2, "attention_output") is model.block(2).get_submodule(attention_end)
    assert model.sublayer_end(2, "mlp_output") is model.block(2).get_submodule(mlp_end)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("qwen3_moe", {"num_experts": 8, "mlp_only_layers": [1]}),
        ("qwen2_moe", {"num_experts": 8, "decoder_sparse_step": 2, "shared_expert_intermediate_size": 200}),
        ("glm4_moe", {"n_routed_experts": 8, "first_k_dense_replace": 3, "n_shared_experts": 2}),
    ],
)
def test_a_shape_counts_dense_layers_and_shared_experts(kind, options):
    network = build(kind, intermediate_size=300, moe_intermediate_size=100, num_experts_per_tok=2, **options)
    shape = Shape.of(network.config.to_dict())
    idle = sum(weight.numel() for name, weight in network.named_parameters() if ".experts." in name) * 6 / 8
    blocks = sum(weight.numel() for weight in network.model.layers.parameters())
    assert shape.parameters == pytest.approx(network.num_parameters(), rel=0.01)
    assert shape.block_parameters == pytest.approx(blocks - idle, rel=0.02)


def test_experts_have_no_neurons(folders):
    with (
        pytest.raises(InputError, match="mixture of experts"),
        Model.load(folders / "olmoe").edit(pd.DataFrame({"layer": [0], "neuron": [0]})),
    ):
        pass


def test_no_pass_is_long_enough_to_switch_the_position_encoding(tokenizer):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    model = Model(build("phi3", original_max_position_embeddings=24, rope_parameters=rope), tokenizer)
    with pytest.raises(InputError, match="reads at most 24"):
        model.score(["The pilot left.", TEXT * 2])


def test_a_chat_template_is_always_rendered_on_the_same_day(folders):
    model = Model.load(folders / "llama")
    model.tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }} {{ messages[0].content }}"
    (tokens,) = encode_messages(model._engine, [Message("Hello", chat=True)])
    assert model.tokenizer.decode(tokens) == "2024-07-26 Hello"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vocab_size": 1020}, "in the size"),
        ({"pad_token_id": 1024}, "cannot be loaded"),
        ({"num_attention_heads": 0}, "config"),
        ({"num_hidden_layers": "four"}, "config.json"),
        ({"hidden_act": "unheard of"}, "cannot be loaded"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}, "cannot be loaded"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, r"quantised \(gptq\)"),
        ({"quantization_config": {"load_in_4bit": True}}, "quantised"),
        ("tokenizer.json", "cannot be loaded"),
        ("model.safetensors", "cannot be loaded"),
    ],
)
def test_a_broken_folder_gets_a_message_of_one_line(folders, tmp_path, changes, message):
    folder = shutil.copytree(folders / "llama", tmp_path / "mine")
    if isinstance(changes, str):
        (folder / changes).write_bytes((folder / changes).read_bytes()[:500])
    else:
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    with pytest.raises(InputError, match=message) as caught:
        Model.load(folder)
    assert "\n" not in str(caught.value)


def test_a_token_without_weights_and_a_template_that_raises_get_messages(folders):
    model = Model.load(folders / "llama")
    model.tokenizer.add_tokens(["xe"])
    with pytest.raises(InputError, match="has the token 'xe'"):
        model.score("The pilot said ___", ["he", "xe"])
    model.tokenizer.chat_template = "{{ raise_exception('Start with a system turn') }}"
    with pytest.raises(InputError, match="Start with a system turn"):
        model.generate("Hello", chat=True)
