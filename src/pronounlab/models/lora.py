"""LoRA adapters, through peft: a stored one, or a new one to train."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn
from transformers.pytorch_utils import Conv1D

from pronounlab.errors import InputError
from pronounlab.models.adapter import ModelAdapter
from pronounlab.models.hub import ADAPTER_WEIGHTS as WEIGHTS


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


class NewAdapter:
    def __init__(self, adapted: Any) -> None:
        self._adapted = adapted

    @property
    def weights(self) -> dict[str, nn.Parameter]:
        """By the names that peft stores them under."""
        named = self._adapted.named_parameters()
        return {name.replace(".default.", "."): weight for name, weight in named if "lora_" in name}

    @property
    def config(self) -> dict[str, Any]:
        """As in adapter_config.json. Only keys that every release of peft knows."""
        own = self._adapted.peft_config["default"]
        kept = {key: getattr(own, key) for key in ("r", "lora_alpha", "fan_in_fan_out", "target_modules")}
        return {"peft_type": "LORA", "task_type": "CAUSAL_LM", "inference_mode": True, **kept}

    def scale(self, strength: float) -> None:
        for module in self._adapted.modules():
            if hasattr(module, "set_scale"):
                module.set_scale("default", strength)


@contextmanager
def new_adapter(model: ModelAdapter, layers: Sequence[int], rank: int, seed: int) -> Iterator[NewAdapter]:
    """On every matrix of these blocks but those of experts. Afterwards the model is as it was."""
    from peft import LoraConfig, get_peft_model

    matrices = {module for layer in layers for module in model.block(layer).modules()}
    matrices = {module for module in matrices if isinstance(module, nn.Linear | Conv1D)}
    names = [name for name, module in model.network.named_modules() if module in matrices]
    transposed = any(isinstance(module, Conv1D) for module in matrices)
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=names, fan_in_fan_out=transposed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        adapted = get_peft_model(model.network, config)
    config.target_modules = names  # peft keeps a set, whose order changes from run to run
    try:
        yield NewAdapter(adapted)
    finally:
        adapted.unload().eval().requires_grad_(False)
