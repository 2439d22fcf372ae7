"""Putting a LoRA adapter on its model, through peft."""

import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from pronounlab.errors import InputError

WEIGHTS = "adapter_model.safetensors"


def apply_adapter(network: Any, folder: Path, name: str) -> Any:
    """Only float32 weights take the adapter in. bfloat16 would round most of a small change away."""
    from peft import PeftModel, get_peft_model_state_dict

    if not (folder / WEIGHTS).is_file():
        raise InputError(f"The adapter {name} has no {WEIGHTS}, and pickled weights are never loaded. Save it again.")
    with warnings.catch_warnings(action="ignore"):  # of the weights that it lacks, which are refused below
        adapted = PeftModel.from_pretrained(network, folder, torch_device="cpu")
    with safe_open(folder / WEIGHTS, "pt") as file:
        stored = {key for key in file.keys() if "lora_" in key}  # noqa: SIM118
    wanted = {key for key in get_peft_model_state_dict(adapted, save_embedding_layers=False) if "lora_" in key}
    if odd := sorted(stored ^ wanted):
        raise InputError(f"The adapter {name} does not fit its model: only one has {odd[0]}. Name the model it is for.")
    # A merge into one of two tied weights would change the other too.
    embeddings = network.get_input_embeddings(), network.get_output_embeddings()
    merges = network.dtype == torch.float32 and not any(hasattr(module, "base_layer") for module in embeddings)
    return adapted.merge_and_unload() if merges else adapted.get_base_model()
