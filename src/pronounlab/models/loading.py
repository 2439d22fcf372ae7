"""Reading a model from its folder onto its devices."""

import gc
import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import nn
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedModel,
)
from transformers.utils import logging

from pronounlab.errors import InputError, brief
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.families import check_config, encoder_error, family_of, recurrent_error
from pronounlab.models.host import find_host_memory, held_bytes
from pronounlab.models.hub import ADAPTER, ModelFiles
from pronounlab.models.kernels import use_fast_kernels
from pronounlab.models.lora import apply_adapter, is_for_multimodal
from pronounlab.models.memory import GPU_SHARE, MEGABYTE, TOKENS_PER_BATCH, MemoryBudgets, host_budgets
from pronounlab.models.multimodal import DECODER, is_multimodal, language_model_of
from pronounlab.models.paths import find_family, unwrap
from pronounlab.progress import note


class TooLarge(InputError):
    """The weights do not fit the GPUs."""


def choose_device(device: str) -> str:
    """Return `cuda` or `cpu`. Only `auto` falls back to the CPU, and `cuda` never does."""
    if device not in ("auto", *TOKENS_PER_BATCH):
        raise InputError(f"There is no device {device!r}. Use auto, cpu or cuda.")
    if device == "cpu":
        return "cpu"

    # A warning is all that torch says of an old driver.
    with warnings.catch_warnings(record=True, action="always") as caught:
        has_gpu = torch.cuda.is_available()
    warning = " ".join(str(caught[0].message).split()) if caught else ""

    if device == "cuda" and not has_gpu:
        usual_cause = "It sees no card." if torch.version.cuda else "It was built without CUDA."
        cause = warning or usual_cause
        raise InputError(
            f"torch {torch.__version__} can use no GPU. {cause} Check `nvidia-smi`, or choose the device `cpu`."
        )
    if warning:
        note(f"Warning: {warning}")
    return "cuda" if has_gpu else "cpu"


def read_model(
    name: str, files: ModelFiles, attention: Mapping[str, str], precision: str = "float32", device: str = "auto"
) -> tuple[Any, Any]:
    """Return the network and its tokenizer. With `auto` or `cuda`, it is sharded over all visible GPUs.

    `attention` names what stands in for each of transformers' own implementations.
    """
    device = choose_device(device)
    adapter = files.adapter
    if adapter is None and (files.folder / ADAPTER).exists():
        adapter = files.folder
    logging.disable_progress_bar()
    gc.collect()  # of a model that this process held before
    torch.cuda.empty_cache()

    too_large = TooLarge(f"The model {name} does not fit the visible GPUs. Use more of them, or the device `cpu`.")
    try:
        with _without_adapter(files.folder) as folder, _quietly():
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            check_config(config.to_dict(), name)
            tokenizer = _read_tokenizer(folder, adapter, config)
            network = _read_weights(name, folder, config, precision, device)
        if _is_offloaded(network):
            raise too_large
        network = _adapted_language_model(network, adapter, name)
    except torch.OutOfMemoryError:
        raise too_large from None
    except InputError:
        raise
    except Exception as error:  # a broken folder can make transformers or peft raise anything
        raise InputError(
            f"The model {name} cannot be loaded from {adapter or files.folder}: {brief(error)} The folder needs a "
            "config, safetensors weights and a tokenizer that belong together, of an architecture that transformers "
            "has."
        ) from None

    _check_architecture(network, name)
    _set_attention(network, attention)
    torch.cuda.empty_cache()  # of a vision tower
    return network, tokenizer


def _read_tokenizer(folder: Path, adapter: Path | None, config: Any) -> Any:
    """Read the adapter's tokenizer if it brings one, and else the model's."""
    if adapter and (adapter / "tokenizer_config.json").exists():
        folder = adapter
    return AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False)


def _is_offloaded(network: nn.Module) -> bool:
    """Say whether some weights lie on no device, which is what becomes of those that do not fit."""
    return any(parameter.is_meta for parameter in network.parameters())


def _read_weights(name: str, folder: Path, config: Any, precision: str, device: str) -> Any:
    loader: Any
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
        loader = AutoModelForCausalLM
    elif type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        loader = AutoModelForImageTextToText
    else:
        raise InputError(
            f"{name} has the architecture {config.model_type!r}, which is no causal language model. "
            "Choose a decoder, such as a Llama or GPT-2."
        )
    network, report = loader.from_pretrained(
        folder,
        config=config,
        dtype=getattr(torch, precision),
        device_map="auto" if device == "cuda" else None,
        attn_implementation="eager",  # which every architecture has
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,  # on a GPU, transformers would fetch some from the hub and run them
        ignore_mismatched_sizes=True,  # so that the report names them
        output_loading_info=True,
    )
    if is_multimodal(network):  # only its language model is kept
        report["missing_keys"] = [key for key in report["missing_keys"] if DECODER in key or "lm_head" in key]
    _check_weights(name, report)
    return network


def _adapted_language_model(network: Any, adapter: Path | None, name: str) -> Any:
    """Return the network's language model, with the adapter applied if there is one.

    An adapter names its weights either within a whole multimodal model, or within the language model alone.
    """
    if adapter is None:
        return language_model_of(network, name)
    if is_for_multimodal(adapter, name):
        return language_model_of(apply_adapter(network, adapter, name), name)
    return apply_adapter(language_model_of(network, name), adapter, name)


def borrow(module: nn.Module, name: str, attention: Mapping[str, str]) -> Any:
    """Return new modules around the same weights, so that the caller's keep their hooks, mode and settings."""
    network = unwrap(module) if isinstance(module, nn.Module) else None
    if not isinstance(network, PreTrainedModel) or network.get_output_embeddings() is None:
        raise InputError(f"{name} is no language model. Give one from AutoModelForCausalLM, or call Model.load.")
    check_config(network.config.to_dict(), name)
    if _is_offloaded(network):
        raise TooLarge(f"{name} has weights that are offloaded. Load it whole, on GPUs or on the CPU.")

    # As the memo of `deepcopy`, this says what takes each tensor's place in the copy.
    shared: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
    shared |= {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in network.parameters()}
    borrowed = language_model_of(deepcopy(network, shared), name)
    _check_architecture(borrowed, name)
    _set_attention(borrowed, attention)
    return borrowed


def adapt(
    name: str,
    network: Any,
    tokenizer: Any,
    modules: Mapping[str, str] = {},
    batch_size: int | None = None,
    recording_mb: float | None = None,
    model_jobs: int = 1,
) -> LoadedModel:
    """Freeze the network, find its parts, and set the limits on its batches and its memory.

    `model_jobs` is the number of jobs that may hold a model on this machine at once, and so divide its memory.
    """
    if not _is_working(tokenizer):
        raise InputError(f"The model {name} has no working tokenizer. Save its tokenizer beside it, as tokenizer.json.")
    family = find_family(network, name, modules)
    network.eval().requires_grad_(False)
    use_fast_kernels(network)

    budgets = _find_memory_budgets(network, model_jobs)
    recording_bytes = budgets.recordings if recording_mb is None else int(recording_mb * MEGABYTE)
    usual_batch_size = TOKENS_PER_BATCH.get(network.device.type, TOKENS_PER_BATCH["cpu"])
    return LoadedModel(
        network,
        family,
        name,
        tokenizer,
        room=budgets.training_step,
        tokens_per_batch=batch_size or usual_batch_size,
        budget=recording_bytes,
    )


def _is_working(tokenizer: Any) -> bool:
    """Say whether a word survives the tokenizer. transformers makes up an empty one for a folder with none."""
    if not getattr(tokenizer, "is_fast", False):
        return False
    tokens = tokenizer.encode("they", add_special_tokens=False)
    return bool(tokenizer.decode(tokens).strip() == "they")


def _check_architecture(network: Any, name: str) -> None:
    """Refuse what only the architecture's code shows."""
    model_type = network.config.model_type
    if type(network.config) in MODEL_FOR_MASKED_LM_MAPPING:
        raise encoder_error(name, model_type)
    if any(isinstance(module, nn.Conv1d) for module in network.modules()):  # as in Mamba's layers and their kin
        raise recurrent_error(name, model_type)
    if not hasattr(inspect.getmodule(network.base_model), "eager_attention_forward"):
        raise InputError(
            f"{name} has the architecture {model_type!r}, which does not use transformers' attention interface, so "
            "the engine cannot run it. Choose another, such as a Llama or GPT-2."
        )


def _set_attention(network: Any, attention: Mapping[str, str]) -> None:
    """Make the network attend by what stands in for fused attention, or else for the written-out kind."""
    config = network.config
    kind = family_of(config.model_type).attention
    # Fused attention can neither cap its scores nor give them a sink.
    if getattr(config, "attn_logit_softcapping", None) or not network._supports_sdpa:
        kind = "eager"
    config._attn_implementation = attention[kind]


def _check_weights(name: str, report: Mapping[str, Any]) -> None:
    """Refuse weights that are missing or do not fit, for which transformers would put random ones."""
    missing = sorted(report["missing_keys"])
    if missing:
        raise InputError(f"The model {name} lacks weights such as {missing[0]}. Save the whole language model.")
    mismatched = sorted(report["mismatched_keys"])
    if mismatched:
        key, stored, wanted = mismatched[0]
        raise InputError(
            f"The model {name} has {key} in the size {list(stored)}, and its config.json asks for {list(wanted)}. "
            "Save it again with `save_pretrained`."
        )
    unused = sorted(key for key in report["unexpected_keys"] if "lora_" in key)
    if unused:
        raise InputError(f"The model {name} has unmerged weights such as {unused[0]}. Save it again through peft.")


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """Give a folder with the same files, but for an adapter's config.

    transformers would apply an adapter that stands beside the weights in its own way, with none of our checks.
    """
    if not (folder / ADAPTER).exists():
        yield folder
        return
    with TemporaryDirectory() as links:
        for path in folder.absolute().iterdir():
            if path.name != ADAPTER:
                Path(links, path.name).symlink_to(path)
        yield Path(links)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence transformers. What it warns of in loading is refused in our own words, or is harmless."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)


def _find_memory_budgets(network: nn.Module, model_jobs: int) -> MemoryBudgets:
    """Divide the memory that the weights leave. A recording may lie on any one card, so the fullest counts."""
    cards = {parameter.device for parameter in network.parameters() if parameter.is_cuda}
    if not cards:
        # Weights that are mapped from their files count as free memory, and yet every pass reads them.
        weights = sum(parameter.nbytes for parameter in network.parameters())
        mapped = max(0, weights - held_bytes())
        return host_budgets(find_host_memory().free - mapped, model_jobs)
    least_free_bytes = min(torch.cuda.mem_get_info(card)[0] for card in cards)
    budget = int(GPU_SHARE * least_free_bytes / model_jobs)
    return MemoryBudgets(recordings=budget, training_step=budget)
