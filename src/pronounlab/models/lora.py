"""LoRA adapters, through peft: a stored one, or a new one to train."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn
from transformers.pytorch_utils import Conv1D

from pronounlab.errors import InputError, brief
from pronounlab.models.adapter import ModelAdapter
from pronounlab.models.hub import ADAPTER_WEIGHTS
from pronounlab.models.multimodal import DECODER


def is_for_multimodal(folder: Path, name: str) -> bool:
    """Say whether the adapter was trained on a whole multimodal model, and not on its language model alone."""
    return any(DECODER in key.split(".") for key in _read_sizes(folder, name))


def apply_adapter(network: Any, folder: Path, name: str) -> Any:
    """Return the network with the adapter in `folder`, which then gives what peft's own model gives."""
    from peft import PeftModel, get_peft_model_state_dict

    sizes = _read_sizes(folder, name)
    _resize_vocabulary(network, sizes, name)
    try:
        with warnings.catch_warnings(action="ignore"):  # of the weights that it lacks, which are refused below
            adapted = PeftModel.from_pretrained(network, folder, torch_device="cpu")
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError, KeyError) as error:
        raise InputError(
            f"The adapter {name} does not fit its model: {brief(error)} Name the model it is for."
        ) from None

    stored = {key for key in sizes if "lora_" in key}
    wanted = {key for key in get_peft_model_state_dict(adapted, save_embedding_layers=False) if "lora_" in key}
    if stored != wanted:
        raise InputError(
            f"The adapter {name} does not fit its model: only one has {min(stored ^ wanted)}. Name the model it is for."
        )

    config = adapted.active_peft_config
    if config.layer_replication:
        _configure_replicas(network, config.layer_replication)
    return adapted.merge_and_unload() if _can_merge(network, config) else adapted.get_base_model()


def _read_sizes(folder: Path, name: str) -> dict[str, list[int]]:
    """Return the shape of each of the adapter's stored weights, by name."""
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(
            f"The adapter {name} has no {ADAPTER_WEIGHTS}, and pickled weights are never loaded. Save it again."
        )
    with safe_open(folder / ADAPTER_WEIGHTS, "pt") as file:
        return {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118


def _resize_vocabulary(network: Any, sizes: Mapping[str, list[int]], name: str) -> None:
    """Give the network as many tokens as the adapter's own embeddings have. peft then loads those over the new rows."""
    inputs = network.get_input_embeddings()
    outputs = network.get_output_embeddings()
    paths = [path for path, module in network.named_modules() if module in (inputs, outputs)]
    stored_rows = [_count_stored_rows(sizes, path) for path in paths]

    rows_now = len(inputs.weight)
    rows = max(stored_rows)
    if rows in (0, rows_now):
        return
    is_tied = inputs.weight is outputs.weight
    if rows > rows_now and min(stored_rows) < rows and not is_tied:
        raise InputError(
            f"The adapter {name} adds tokens, but lacks their input or output embeddings. "
            "Save it again with `save_embedding_layers=True`."
        )
    with torch.random.fork_rng(devices=[]):
        network.resize_token_embeddings(rows, mean_resizing=False)


def _count_stored_rows(sizes: Mapping[str, list[int]], path: str) -> int:
    """Return the rows of the whole matrix that the adapter stores for the module at `path`, or else 0."""
    whole_matrix = re.compile(rf"base_model\.model\.{re.escape(path)}\.(token_adapter\.)?(base_layer\.)?weight")
    row_counts = [size[0] for key, size in sizes.items() if whole_matrix.fullmatch(key)]
    return max(row_counts, default=0)


def _configure_replicas(network: Any, ranges: Sequence[Sequence[int]]) -> None:
    """Make the network's config hold for the layers that peft has repeated."""
    config = network.config
    if getattr(config, "layer_types", None):  # which says whether each has a sliding window
        config.layer_types = [kind for start, stop in ranges for kind in config.layer_types[start:stop]]
    # Each replica has a copy of the config, which the engine's choice of attention would not reach.
    for module in network.modules():
        if isinstance(getattr(module, "config", None), type(config)):
            module.config = config


def _can_merge(network: Any, config: Any) -> bool:
    """Say whether adding the adapter to the weights, which is faster to run, leaves the model the same."""
    if network.dtype != torch.float32:  # bfloat16 would round most of a small change away
        return False
    if config.lora_bias:  # the model's own layer may have no bias to take it
        return False
    if config.layer_replication:  # a layer shares its weights with its copies
        return False
    # The two embeddings may share their weights too.
    embeddings = [network.get_input_embeddings(), network.get_output_embeddings()]
    return not any(hasattr(module, "base_layer") for module in embeddings)


class NewAdapter:
    """A LoRA adapter that sits in the model while it is trained."""

    def __init__(self, adapted: Any) -> None:
        self._adapted = adapted

    @property
    def weights(self) -> dict[str, nn.Parameter]:
        """The trainable weights, by the names that peft stores them under."""
        named = self._adapted.named_parameters()
        return {name.replace(".default.", "."): weight for name, weight in named if "lora_" in name}

    @property
    def config(self) -> dict[str, Any]:
        """The content of adapter_config.json, with only keys that every release of peft knows."""
        config = self._adapted.peft_config["default"]
        kept = {key: getattr(config, key) for key in ("r", "lora_alpha", "fan_in_fan_out", "target_modules")}
        return {"peft_type": "LORA", "task_type": "CAUSAL_LM", "inference_mode": True, **kept}

    def scale(self, strength: float) -> None:
        """Set how much of its change the adapter makes: 0 is none, and 1 is all that it has learnt."""
        for module in self._adapted.modules():
            if hasattr(module, "set_scale"):
                module.set_scale("default", strength)


@contextmanager
def new_adapter(model: ModelAdapter, layers: Sequence[int], rank: int, seed: int) -> Iterator[NewAdapter]:
    """Put a new adapter on every matrix of these blocks, but for those of experts.

    Afterwards the model is as it was.
    """
    from peft import LoraConfig, get_peft_model

    modules = {module for layer in layers for module in model.block(layer).modules()}
    matrices = {module for module in modules if isinstance(module, nn.Linear | Conv1D)}
    names = [name for name, module in model.network.named_modules() if module in matrices]
    transposed = any(isinstance(module, Conv1D) for module in matrices)  # as in GPT-2
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=names, fan_in_fan_out=transposed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        adapted = get_peft_model(model.network, config)
    config.target_modules = names  # peft keeps a set, whose order changes from run to run
    try:
        yield NewAdapter(adapted)
    finally:
        adapted.unload().eval().requires_grad_(False)
