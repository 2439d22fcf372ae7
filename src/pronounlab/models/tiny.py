"""The models `tiny/<family>`: seeded random weights, with each family's quirks switched on."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.utils import logging

from pronounlab.locations import DATA
from pronounlab.models.catalogue import CATALOGUE, TINY_LAYERS, read_tiny_texts
from pronounlab.models.families import QUIRKS

BOS, EOS = "<|begin|>", "<|endoftext|>"  # Qwen2 would add this end token if it were missing
ADDS_BOS = ("llama", "mistral", "gemma2", "gemma3")
CHAT = (
    "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content | trim }}"
    "{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def build_tiny(family: str, folder: Path, texts: list[str] | None = None) -> None:
    logging.disable_progress_bar()
    tokenizer = train_tokenizer(texts or read_tiny_texts(DATA), adds_bos=family in ADDS_BOS)
    config = AutoConfig.for_model(
        CATALOGUE[f"tiny/{family}"].family,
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


def train_tokenizer(texts: list[str], adds_bos: bool) -> PreTrainedTokenizerFast:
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
