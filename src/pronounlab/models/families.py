"""Where each architecture keeps the parts that the experiments touch. A job counts by its own entry alone.

A decoder that is not listed here is tried by its modules' names, in models/paths.py.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pronounlab.errors import InputError


class Family(NamedTuple):
    """The paths of an architecture's parts, what its blocks hold in memory, and how it attends."""

    blocks: str = "layers"  # within the base model; the next three and `mlp` are within a block
    head_projection: str = "self_attn.o_proj"  # its input is the heads' outputs, side by side
    neuron_projection: str = "mlp.down_proj"  # its input is the neurons: act(gate) * up
    gate: str = "mlp.gate_proj"  # its output, or the first half of a fused one, has the sign of act(gate)
    final_norm: str = "norm"  # within the base model
    mlp: str = "mlp"
    gated: bool = True  # its MLP has a gate beside the up projection
    # What a block keeps for its backward pass, which tests/models/test_memory.py counts.
    norms: int = 2  # of the residual stream's width
    head_norms: bool = False  # it also normalises the queries and keys
    held_neurons: int = 3  # tensors as wide as its neurons
    # How it attends.
    attention: str = "sdpa"  # transformers' name for the implementation
    mask_per_layer_type: bool = False  # only some of its layers may have a sliding window
    windowed: bool = False  # all of its layers have the config's sliding window, if it names one


#: By the `model_type` in config.json.
FAMILIES = {
    "llama": Family(),
    "mistral": Family(windowed=True),
    "gemma2": Family(norms=4, attention="eager", mask_per_layer_type=True),  # SDPA cannot soft-cap attention scores
    "gemma3_text": Family(norms=4, head_norms=True, mask_per_layer_type=True),
    "gemma3": Family(norms=4, head_norms=True, mask_per_layer_type=True),  # with a vision tower
    "qwen2": Family(mask_per_layer_type=True),
    "qwen3": Family(head_norms=True, mask_per_layer_type=True),
    "olmo2": Family(head_norms=True),
    "phi3": Family(gate="mlp.gate_up_proj", windowed=True),
    "olmoe": Family(neuron_projection="", gate="", head_norms=True),
    "mixtral": Family(neuron_projection="", gate="", windowed=True),
    "qwen3_moe": Family(neuron_projection="", gate="", head_norms=True, windowed=True),
    "gpt2": Family(
        blocks="h",
        head_projection="attn.c_proj",
        neuron_projection="mlp.c_proj",
        gate="mlp.c_fc",
        final_norm="ln_f",
        gated=False,
        held_neurons=4,
    ),
    "gpt_neox": Family(
        head_projection="attention.dense",
        neuron_projection="mlp.dense_4h_to_h",
        gate="mlp.dense_h_to_4h",
        final_norm="final_layer_norm",
        gated=False,
        norms=1,
        held_neurons=1,
    ),
}

#: The fields of a `Family` that a user may give. An empty path names a part that the model lacks.
PATHS = ("blocks", "head_projection", "mlp", "neuron_projection", "gate", "final_norm")
#: The keys under which architectures give each size in config.json.
SIZE_KEYS = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"),
    "width": ("hidden_size", "n_embd", "n_embed", "d_model", "emb_dim"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads", "decoder_attention_heads"),
    "neurons": ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "decoder_ffn_dim"),
    "experts": ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"),
    "routed": ("num_experts_per_tok", "moe_k", "moe_topk", "top_k_experts"),
    "shared_experts": ("n_shared_experts", "num_shared_experts", "moe_num_shared_experts"),
    "shared_neurons": ("shared_expert_intermediate_size", "shared_intermediate_size"),
    "first_dense_layers": ("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"),
}
#: Words by which config.json marks a layer that carries a state from token to token.
RECURRENT = re.compile("linear|mamba|conv|recurrent|hybrid")
#: What the tiny models with grouped-query attention have in common.
GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2}
#: For each model `tiny/<family>`, the config that switches its family's quirks on.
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
    "phi3": GROUPED | {"sliding_window": 48, "pad_token_id": None, "partial_rotary_factor": 0.5},
    "olmoe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "pad_token_id": None},
    "mixtral": GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 12},
    "qwen3_moe": GROUPED
    | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 96, "head_dim": 12, "mlp_only_layers": [1]},
}


def family_of(model_type: str) -> Family:
    """Return the family to plan by. An unlisted decoder is taken to be like Llama."""
    return FAMILIES.get(model_type, FAMILIES["llama"])


def read_size(config: Mapping[str, Any], size: str) -> Any:
    """Return one of `SIZE_KEYS` from a language model's config, or None if the config does not give it."""
    for key in SIZE_KEYS[size]:
        if config.get(key):
            return config[key]
    return None


def encoder_error(name: str, model_type: str) -> InputError:
    return InputError(
        f"{name} has the architecture {model_type!r}, which has an encoder, and so does not read from left to "
        "right. Choose a decoder, such as a Llama or GPT-2."
    )


def recurrent_error(name: str, model_type: str) -> InputError:
    return InputError(
        f"{name} has the architecture {model_type!r}, which has recurrent or convolutional layers. The engine needs "
        "attention alone, in every layer. Choose a plain transformer, such as a Llama or GPT-2."
    )


def check_config(config: Mapping[str, Any], name: str) -> None:
    """Refuse what config.json alone shows cannot be served."""
    model_type = str(config["model_type"])
    text = config.get("text_config") or config

    reads_both_ways = text.get("use_bidirectional_attention") in (True, "all")  # "vision" leaves text causal
    if "bert" in model_type or config.get("is_encoder_decoder") or reads_both_ways:
        raise encoder_error(name, model_type)

    layer_types = text.get("layer_types") or text.get("layers_block_type") or []
    if any(RECURRENT.search(kind) for kind in layer_types):
        raise recurrent_error(name, model_type)

    quantised = config.get("quantization_config") or text.get("quantization_config")
    if quantised:
        method = quantised.get("quant_method", "bitsandbytes") if isinstance(quantised, Mapping) else quantised
        raise InputError(f"{name} is quantised ({method}), and rounding would hide the effects. Name its full weights.")

    if text.get("attn_temperature_tuning", model_type.startswith("llama4")):
        raise InputError(
            f"{name} has the architecture {model_type!r}, which scales attention by a token's place in the whole "
            "batch, so that a sentence's score would depend on the others. Choose another, such as Llama-3."
        )

    if not (read_size(text, "layers") and read_size(text, "width")):
        raise InputError(
            f"{name} has the architecture {model_type!r}, and its config.json gives no number of layers or no width. "
            "If it is a decoder, save it again with `save_pretrained`, which writes every size."
        )
