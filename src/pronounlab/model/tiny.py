"""The models `tiny/<family>`: seeded random weights, with each family's quirks switched on."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.utils import logging

from pronounlab.model.catalogue import TINY_LAYERS

BOS, EOS = "<|begin|>", "<|endoftext|>"  # Qwen2 would add this end token if it were missing
ADDS_BOS = ("llama", "mistral", "gemma2", "gemma3")
CHAT = (
    "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content | trim }}"
    "{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)
GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2}
QUIRKS: dict[str, dict[str, Any]] = {
    "llama": GROUPED,
    # Caps and a window small enough to bite on short prompts, and a head size that is not width / heads.
    "gemma2": GROUPED
    | {"head_dim": 12, "query_pre_attn_scalar": 12, "sliding_window": 8}
    | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0, "pad_token_id": None},
    "qwen2": GROUPED | {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 3},
    "mistral": GROUPED | {"head_dim": 12, "sliding_window": 48},  # in every layer, so it must let a site be seen
    "gemma3": GROUPED
    | {"head_dim": 12, "query_pre_attn_scalar": 12, "sliding_window": 8, "pad_token_id": None}
    | {"layer_types": ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention"]},
    "qwen3": GROUPED | {"head_dim": 12},
    "gpt_neox": {"intermediate_size": 96, "rotary_pct": 0.5},
    "olmo2": GROUPED | {"pad_token_id": None},
    "gpt2": {"n_inner": 96},
}


def build_tiny(family: str, texts: list[Path], folder: Path) -> None:
    logging.disable_progress_bar()
    tokenizer = _train_tokenizer([path.read_text(encoding="utf-8") for path in texts], adds_bos=family in ADDS_BOS)
    config = AutoConfig.for_model(
        "gemma3_text" if family == "gemma3" else family,
        vocab_size=len(tokenizer),
        hidden_size=32,
        num_hidden_layers=TINY_LAYERS,
        num_attention_heads=4,
        max_position_embeddings=512,
        initializer_range=0.15,  # large enough that every head and neuron moves the output
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        **QUIRKS[family],
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _train_tokenizer(texts: list[str], adds_bos: bool) -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1024,
        special_tokens=[BOS, EOS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(single=f"{BOS} $A", special_tokens=[(BOS, 0)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS, chat_template=CHAT)
