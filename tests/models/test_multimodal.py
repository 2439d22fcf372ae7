"""The language model of a multimodal model scores text as the whole model does."""

import peft
import pytest
import torch
import transformers

from pronounlab import InputError, Model

TEXT = "The pilot said that she was late, and that the nurse had been waiting"
LANGUAGE = {
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 48,
    "vocab_size": 1024,
    "initializer_range": 0.15,
    "sliding_window": 6,
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}


@pytest.fixture(scope="module")
def tokenizer(folders):
    return transformers.AutoTokenizer.from_pretrained(folders / "llama")


def build(kind):
    torch.manual_seed(0)
    if kind == "gemma3":
        config = transformers.Gemma3Config(
            text_config=dict(LANGUAGE), vision_config=dict(VISION), mm_tokens_per_image=4
        )
    else:
        config = transformers.Mistral3Config(
            text_config=LANGUAGE | {"model_type": "mistral"},
            vision_config=VISION | {"model_type": "pixtral", "head_dim": 8},
        )
    return transformers.AutoModelForImageTextToText.from_config(config).eval()


def logp(network, tokenizer):
    tokens = torch.tensor(tokenizer.encode(TEXT))
    scores = network(input_ids=tokens[None]).logits[0, :-1].log_softmax(-1)
    return scores.gather(1, tokens[1:, None]).sum().item()


@pytest.mark.parametrize("kind", ["gemma3", "mistral3"])
def test_a_whole_model_runs_from_its_folder_and_from_the_callers_hands(tokenizer, tmp_path, kind):
    whole = build(kind)
    whole.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    expected = logp(whole, tokenizer)
    by_path = Model(whole, tokenizer, modules={"blocks": "language_model.layers"})
    for model in (Model(whole, tokenizer), by_path, Model.load(tmp_path)):
        assert model.score(TEXT).logp.item() == pytest.approx(expected, abs=1e-3)
    assert whole.config.text_config._attn_implementation == "sdpa"


@pytest.mark.parametrize("trained_on", ["the whole", "the language model"])
def test_an_adapter_may_be_for_the_whole_or_for_the_language_model(tokenizer, tmp_path, trained_on):
    network = build("gemma3")
    network.save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    if trained_on == "the language model":
        decoder = network.model.language_model
        network = transformers.Gemma3ForCausalLM(decoder.config)
        network.model.load_state_dict(decoder.state_dict())
    adapted = peft.get_peft_model(network, peft.LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "lora", save_embedding_layers=False)

    model = Model.load(tmp_path / "base", adapter=tmp_path / "lora")
    assert model.score(TEXT).logp.item() == pytest.approx(logp(adapted.eval(), tokenizer), abs=1e-3)


def test_a_language_model_that_scores_otherwise_alone_is_refused(tokenizer):
    whole = build("mistral3")

    def halve(module, inputs, output):
        output.logits /= 2

    whole.register_forward_hook(halve)
    with pytest.raises(InputError, match="cannot be run alone"):
        Model(whole, tokenizer)
