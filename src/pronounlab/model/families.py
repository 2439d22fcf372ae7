"""Where each architecture keeps the parts that the experiments touch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pronounlab.errors import InputError


class Family(NamedTuple):
    blocks: str = "layers"  # within the base model; the next three are within a block
    head_projection: str = "self_attn.o_proj"  # its input is the heads' outputs, side by side
    neuron_projection: str = "mlp.down_proj"  # its input is the neurons: act(gate) * up
    gate: str = "mlp.gate_proj"  # its output has the sign of act(gate)
    attention: str = "sdpa"
    mask_per_layer_type: bool = False  # only some of its layers may have a sliding window
    windowed: bool = False  # all of its layers have the config's sliding window, if it names one


#: By the `model_type` in config.json.
FAMILIES = {
    "llama": Family(),
    "mistral": Family(windowed=True),
    "gemma2": Family(attention="eager", mask_per_layer_type=True),  # SDPA cannot soft-cap attention scores
    "gemma3_text": Family(mask_per_layer_type=True),
    "gemma3": Family(mask_per_layer_type=True),  # with a vision tower, which is left unloaded
    "qwen2": Family(mask_per_layer_type=True),
    "qwen3": Family(mask_per_layer_type=True),
    "olmo2": Family(),
    "gpt2": Family("h", "attn.c_proj", "mlp.c_proj", "mlp.c_fc"),
    "gpt_neox": Family("layers", "attention.dense", "mlp.dense_4h_to_h", "mlp.dense_h_to_4h"),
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
