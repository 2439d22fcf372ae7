"""Reading a model from its folder onto its devices."""

import gc
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from pronounlab.errors import InputError
from pronounlab.models.adapter import Model
from pronounlab.models.families import find_family
from pronounlab.models.kernels import use_fast_kernels
from pronounlab.models.memory import CPU_MEMORY, GPU_SHARE, TOKENS_PER_BATCH
from pronounlab.progress import note

# Where a checkpoint with a vision tower keeps its language model, in the two layouts that are in use.
TEXT_WEIGHTS = {
    r"^language_model\.model\.": "model.",
    r"^model\.language_model\.": "model.",
    r"^language_model\.lm_head": "lm_head",
}


class TooLarge(InputError):
    """The weights do not fit the GPUs."""


def choose_device(device: str) -> str:
    """`cuda` never falls back to the CPU."""
    if device not in ("auto", *TOKENS_PER_BATCH):
        raise InputError(f"There is no device {device!r}. Use auto, cpu or cuda.")
    with warnings.catch_warnings(record=True, action="always") as caught:  # all that torch says of an old driver
        usable = device != "cpu" and torch.cuda.is_available()
    cause = " ".join(str(caught[0].message).split()) if caught else ""
    if device == "cuda" and not usable:
        cause = cause or ("It sees no card." if torch.version.cuda else "It was built without CUDA.")
        raise InputError(
            f"torch {torch.__version__} can use no GPU. {cause} Check `nvidia-smi`, or choose the device `cpu`."
        )
    if cause:
        note(f"Warning: {cause}")
    return "cuda" if usable else "cpu"


def read_model(
    name: str,
    folder: Path,
    attention: Mapping[str, str],
    precision: str = "float32",
    device: str = "auto",
    batch_size: int | None = None,
    recording_mb: float | None = None,
) -> Model:
    """With `auto` or `cuda`, a model is sharded over all visible GPUs.

    `attention` names what stands in for each of transformers' own implementations.
    """
    device = choose_device(device)
    logging.disable_progress_bar()
    gc.collect()  # of a model that this process held before
    torch.cuda.empty_cache()
    too_large = TooLarge(f"The model {name} does not fit the visible GPUs. Use more of them, or the device `cpu`.")
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        family = find_family(config.to_dict(), name)
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        network, report = AutoModelForCausalLM.from_pretrained(
            folder,
            config=config.get_text_config(),
            key_mapping=TEXT_WEIGHTS if config.model_type == "gemma3" else None,
            dtype=getattr(torch, precision),
            device_map="auto" if device == "cuda" else None,
            attn_implementation=attention[family.attention],
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # on a GPU, transformers would fetch some from the hub and run them
            output_loading_info=True,
        )
    except torch.OutOfMemoryError:
        raise too_large from None
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"The model {name} cannot be loaded from {folder}: {str(error).splitlines()[0]} "
            "The folder needs a config, safetensors weights and a tokenizer."
        ) from None
    if any(parameter.is_meta for parameter in network.parameters()):
        raise too_large
    # transformers makes up what a folder lacks: random weights, or a tokenizer with no vocabulary.
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The model {name} lacks weights such as {missing[0]}. Save the whole language model.")
    if tokenizer.decode(tokenizer.encode("they", add_special_tokens=False)).strip() != "they":
        raise InputError(f"The model {name} has no working tokenizer in {folder}. Save its tokenizer there too.")
    use_fast_kernels(network.eval().requires_grad_(False))
    budget, room = _share_memory(network)
    budget = budget if recording_mb is None else int(recording_mb * 1e6)
    return Model(network, family, name, tokenizer, room, batch_size or TOKENS_PER_BATCH[device], budget)


def _share_memory(network: torch.nn.Module) -> tuple[int, int]:
    """A recording may lie on any one card, so the fullest counts."""
    free = [torch.cuda.mem_get_info(card)[0] for card in {x.device for x in network.parameters() if x.is_cuda}]
    return (int(GPU_SHARE * min(free)),) * 2 if free else CPU_MEMORY
