"""Finding a loaded network's parts: by its family, by the user's paths, or by the usual names."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from pronounlab.errors import InputError
from pronounlab.models.families import FAMILIES, PATHS, Family
from pronounlab.models.multimodal import DECODER

#: Each part's usual paths: within the base model for `blocks` and `final_norm`, and else within a block.
USUAL_PATHS = {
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
#: No method can do without these parts.
NEEDED_PARTS = ("blocks", "head_projection")


def unwrap(module: Any) -> Any:
    """Return the transformers model inside what torch.compile, data parallelism or peft has put around it."""
    for name in ("_orig_mod", "module"):
        if name in module._modules:
            return unwrap(module._modules[name])
    if not hasattr(module, "get_base_model"):
        return module
    if module.active_peft_config.is_prompt_learning:
        raise InputError("This peft model changes the prompt and not the weights. Use a LoRA adapter.")
    return unwrap(module.get_base_model())


def find_family(network: Any, name: str, given: Mapping[str, str] = {}) -> Family:
    """Find the path of each of the network's parts. The user's paths, `given`, come first."""
    unknown = given.keys() - set(PATHS)
    if unknown:
        raise InputError(f"modules: there is no part {min(unknown)!r}. The parts are {', '.join(PATHS)}.")
    # The user sees a whole multimodal model, and the engine only its language model.
    given = {part: path.removeprefix(f"{DECODER}.") for part, path in given.items()}
    config = network.config
    listed = FAMILIES.get(config.model_type)

    paths: dict[str, Any] = {}
    for part in PATHS:  # `blocks` comes first
        if part in ("blocks", "final_norm"):
            parents = [network.base_model]
        else:
            parents = list(network.base_model.get_submodule(paths["blocks"]))
        paths[part] = _first_in_all(parents, _list_candidates(part, given, listed), part)
        if not paths[part] and (given.get(part) or part in NEEDED_PARTS):
            raise InputError(
                f"{name} has the architecture {config.model_type!r}, in which `{part}` was not found. Give its path "
                f"under `modules`, from among: {_describe_children(parents[0])[:400]}."
            )

    if listed:
        return listed._replace(**paths)
    has_layer_types = bool(getattr(config, "layer_types", None))
    has_window = bool(getattr(config, "sliding_window", None))
    return Family(**paths, mask_per_layer_type=has_layer_types, windowed=has_window and not has_layer_types)


def _list_candidates(part: str, given: Mapping[str, str], listed: Family | None) -> Sequence[str]:
    if part in given:
        return [given[part]]
    if listed:
        return [getattr(listed, part)]
    return USUAL_PATHS[part]


def _first_in_all(parents: Sequence[nn.Module], candidates: Sequence[str], part: str) -> str:
    """Return the first path at which all the parents have this part, or else an empty one."""
    for path in candidates:
        if path and all(_has_part(parent, path, part) for parent in parents):
            return path
    return ""


def _has_part(parent: nn.Module, path: str, part: str) -> bool:
    """Say whether a module of the right kind is there: a list for `blocks`, and else a single one."""
    try:
        module = parent.get_submodule(path)
    except AttributeError:
        return False
    is_list = isinstance(module, nn.ModuleList)
    return is_list if part == "blocks" else not is_list


def _describe_children(module: nn.Module) -> str:
    """List the paths of the module's children and grandchildren."""
    return ", ".join(path for path, _ in module.named_modules() if path and path.count(".") < 2)
