"""Where each architecture keeps the parts that the experiments touch."""

from typing import NamedTuple

from pronounlab.errors import InputError


class Family(NamedTuple):
    blocks: str = "layers"  # within the base model; the next three are within a block
    head_projection: str = "self_attn.o_proj"  # its input is the heads' outputs, side by side
    neuron_projection: str = "mlp.down_proj"  # its input is the neurons: act(gate) * up
    gate: str = "mlp.gate_proj"  # its output has the sign of act(gate)
    attention: str = "sdpa"
    mask_per_layer_type: bool = False  # its layers may have a sliding window


#: By the `model_type` in config.json.
FAMILIES = {
    "llama": Family(),
    "gemma2": Family(attention="eager", mask_per_layer_type=True),  # SDPA cannot soft-cap attention scores
    "qwen2": Family(mask_per_layer_type=True),
    "olmo2": Family(),
    "gpt2": Family("h", "attn.c_proj", "mlp.c_proj", "mlp.c_fc"),
}


def find_family(model_type: object, name: str) -> Family:
    if model_type not in FAMILIES:
        raise InputError(
            f"{name} has the architecture {model_type!r}, which pronounlab does not serve. "
            f"Choose a model of the type {', '.join(FAMILIES)}."
        )
    return FAMILIES[str(model_type)]
