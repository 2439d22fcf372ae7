"""Where each architecture keeps the parts that the experiments touch. A job counts by its own entry alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pronounlab.errors import InputError


class Family(NamedTuple):
    blocks: str = "layers"  # within the base model; the next three are within a block
    head_projection: str = "self_attn.o_proj"  # its input is the heads' outputs, side by side
    neuron_projection: str = "mlp.down_proj"  # its input is the neurons: act(gate) * up
    gate: str = "mlp.gate_proj"  # its output has the sign of act(gate)
    final_norm: str = "norm"  # within the base model
    gated: bool = True  # its MLP has a gate beside the up projection
    # What a block keeps for its backward pass, which tests/models/test_memory.py counts.
    norms: int = 2
    head_norms: bool = False  # of the queries and keys
    held_neurons: int = 3  # tensors as wide as its neurons
    attention: str = "sdpa"
    mask_per_layer_type: bool = False  # only some of its layers may have a sliding window
    windowed: bool = False  # all of its layers have the config's sliding window, if it names one


#: By the `model_type` in config.json.
FAMILIES = {
    "llama": Family(),
    "mistral": Family(windowed=True),
    "gemma2": Family(norms=4, attention="eager", mask_per_layer_type=True),  # SDPA cannot soft-cap attention scores
    "gemma3_text": Family(norms=4, head_norms=True, mask_per_layer_type=True),
    "gemma3": Family(norms=4, head_norms=True, mask_per_layer_type=True),  # its vision tower is left unloaded
    "qwen2": Family(mask_per_layer_type=True),
    "qwen3": Family(head_norms=True, mask_per_layer_type=True),
    "olmo2": Family(head_norms=True),
    "gpt2": Family("h", "attn.c_proj", "mlp.c_proj", "mlp.c_fc", "ln_f", gated=False, held_neurons=4),
    "gpt_neox": Family(
        "layers",
        "attention.dense",
        "mlp.dense_4h_to_h",
        "mlp.dense_h_to_4h",
        "final_layer_norm",
        gated=False,
        norms=1,
        held_neurons=1,
    ),
}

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
}


def find_family(config: Mapping[str, Any], name: str) -> Family:
    model_type = str(config.get("model_type"))
    if model_type in FAMILIES and not config.get("use_bidirectional_attention"):
        return FAMILIES[model_type]
    reason = "which pronounlab does not serve"
    if "moe" in model_type or any("experts" in key and value for key, value in config.items()):
        reason = "a mixture of experts, in which a layer has no one set of neurons"
    elif "bert" in model_type or config.get("is_encoder_decoder") or config.get("use_bidirectional_attention"):
        reason = "which has an encoder, and so does not read from left to right"
    raise InputError(
        f"{name} has the architecture {model_type!r}, {reason}. Choose a model of the type {', '.join(FAMILIES)}."
    )
