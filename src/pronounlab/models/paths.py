"""Finding a loaded network's parts: by its family, by the user's paths, or by the usual names."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from pronounlab.errors import InputError
from pronounlab.models.families import FAMILIES, PATHS, Family
from pronounlab.models.multimodal import DECODER

#: Each part's usual paths: within the base model for `blocks` and `final_norm`, and else within a block.
USUAL = {
    "blocks": ("layers", "h", "blocks", "decoder.layers"),
    "head_projection": tuple(
        f"{attention}.{projection}"
        for attention in ("self_attn", "attn", "attention", "self_attention")
        for projection in ("o_proj", "out_proj", "dense", "c_proj")
    ),
    "mlp": ("mlp", "feed_forward", "ffn", "block_sparse_moe"),
    "neuron_projection": ("mlp.down_proj", "mlp.c_proj", "mlp.fc2", "mlp.fc_out", "mlp.dense_4h_to_h"),
    "gate": (
        "mlp.gate_proj",
        "mlp.gate_up_proj",
        "mlp.c_fc",
        "mlp.fc1",
        "mlp.fc_in",
        "mlp.dense_h_to_4h",
        "mlp.up_proj",
    ),
    "final_norm": ("norm", "ln_f", "final_layernorm", "final_layer_norm", "decoder.final_layer_norm"),
}
NEEDED = ("blocks", "head_projection")


def unwrap(module: Any) -> Any:
    """The transformers model inside what torch.compile, data parallelism or peft has put around it."""
    for name in ("_orig_mod", "module"):
        if name in module._modules:
            return unwrap(module._modules[name])
    if not hasattr(module, "get_base_model"):
        return module
    if module.active_peft_config.is_prompt_learning:
        raise InputError("This peft model changes the prompt and not the weights. Use a LoRA adapter.")
    return unwrap(module.get_base_model())


def find_family(network: Any, name: str, given: Mapping[str, str] = {}) -> Family:
    unknown = given.keys() - set(PATHS)
    if unknown:
        raise InputError(f"modules: there is no part {min(unknown)!r}. The parts are {', '.join(PATHS)}.")
    # The user sees a whole multimodal model, and the engine only its language model.
    given = {part: path.removeprefix(f"{DECODER}.") for part, path in given.items()}
    config = network.config
    listed = FAMILIES.get(config.model_type)
    paths: dict[str, Any] = {}
    for part in PATHS:
        within: list[nn.Module] = [network.base_model]
        if part not in ("blocks", "final_norm"):
            within = list(network.base_model.get_submodule(paths["blocks"]))
        tried = [given[part]] if part in given else [getattr(listed, part)] if listed else USUAL[part]
        paths[part] = next((path for path in tried if path and all(_has(parent, path, part) for parent in within)), "")
        if not paths[part] and (given.get(part) or part in NEEDED):
            there = ", ".join(path for path, _ in within[0].named_modules() if path and path.count(".") < 2)
            raise InputError(
                f"{name} has the architecture {config.model_type!r}, in which `{part}` was not found. Give its path "
                f"under `modules`, from among: {there[:400]}."
            )
    if listed:
        return listed._replace(**paths)
    typed = bool(getattr(config, "layer_types", None))
    windowed = not typed and bool(getattr(config, "sliding_window", None))
    return Family(**paths, mask_per_layer_type=typed, windowed=windowed)


def _has(module: nn.Module, path: str, part: str) -> bool:
    try:
        return isinstance(module.get_submodule(path), nn.ModuleList) == (part == "blocks")
    except AttributeError:
        return False
