"""Random weights in the shape of a real model, for timing a device without a download."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

from pronounlab.locations import DATA
from pronounlab.models.catalogue import Shape, read_tiny_texts
from pronounlab.models.tiny import train_tokenizer


def build_network(shape: Shape, dtype: torch.dtype, **options: Any) -> nn.Module:
    """Build a network of this shape on the meta device, and so with no weights yet."""
    config = AutoConfig.for_model(
        "gemma3_text" if shape.family == "gemma3" else shape.family,
        num_hidden_layers=shape.layers,
        hidden_size=shape.width,
        intermediate_size=shape.dense_neurons or shape.neurons,
        n_inner=shape.neurons,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        head_dim=shape.head_size,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=shape.tied,
        bos_token_id=None,
        eos_token_id=None,
        pad_token_id=None,
        **_expert_settings(shape),
    )
    with torch.device("meta"):
        network: nn.Module = AutoModelForCausalLM.from_config(config, dtype=dtype, **options)
    return network.eval().requires_grad_(False)


def _expert_settings(shape: Shape) -> dict[str, Any]:
    if not shape.experts:
        return {}
    return {
        "num_experts": shape.experts,
        "num_local_experts": shape.experts,
        "num_experts_per_tok": shape.routed,
        "moe_intermediate_size": shape.neurons,
        "shared_expert_intermediate_size": shape.shared_neurons,
        "mlp_only_layers": list(range(shape.dense_layers)),
    }


def write_shaped(shape: Shape, folder: Path, device: str) -> None:
    """Write a model with random bfloat16 weights, and the tiny models' tokenizer.

    The weights are drawn on `device`, and stored, a tensor at a time.
    """
    network: Any = build_network(shape, torch.bfloat16)
    generator = torch.Generator(device).manual_seed(0)
    deviation = 0.5 / shape.width**0.5
    files: dict[str, str] = {}
    for name, parameter in network.named_parameters():
        weight = torch.empty_like(parameter, device=device).normal_(0, deviation, generator=generator)
        is_norm_gain = parameter.ndim == 1 and name.endswith("weight")
        if is_norm_gain and not shape.family.startswith("gemma"):  # Gemma adds the 1 itself
            weight += 1
        files[name] = f"model-{len(files):05}.safetensors"
        save_file({name: weight.cpu()}, folder / files[name], {"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    network.config.save_pretrained(folder)
    train_tokenizer(read_tiny_texts(DATA), adds_bos=False).save_pretrained(folder)
