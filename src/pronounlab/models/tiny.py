"""The models `tiny/<family>`: seeded random weights, with each family's quirks switched on."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.utils import logging

from pronounlab.locations import DATA
from pronounlab.models.catalogue import CATALOGUE, read_tiny_texts
from pronounlab.models.families import QUIRKS

BOS = "<|begin|>"
EOS = "<|endoftext|>"  # Qwen2 would add this end token if it were missing
#: The families whose tokenizer puts the BOS token before a text by itself.
ADDS_BOS = ("llama", "mistral", "gemma2", "gemma3")
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content | trim }}"
    "{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def build_tiny(family: str, folder: Path, texts: list[str] | None = None) -> None:
    """Write the model `tiny/<family>`, with a tokenizer trained on `texts` or on the built-in data."""
    logging.disable_progress_bar()
    shape = CATALOGUE[f"tiny/{family}"]
    tokenizer = train_tokenizer(texts or read_tiny_texts(DATA), adds_bos=family in ADDS_BOS)
    config = AutoConfig.for_model(
        shape.family,
        vocab_size=len(tokenizer),
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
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
    """Train a small byte-level BPE tokenizer, which can spell any text."""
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
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS, chat_template=CHAT_TEMPLATE
    )
