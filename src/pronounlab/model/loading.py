"""Loading a model from a folder, and proving that the engine is exact on it."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from pronounlab.errors import InputError
from pronounlab.model.anatomy import Model
from pronounlab.model.attention import STRETCHED
from pronounlab.model.families import find_family
from pronounlab.model.kernels import use_fast_kernels
from pronounlab.model.recording import Recording
from pronounlab.model.tokens import Query
from pronounlab.progress import note

BATCH_SIZE = {"cpu": 1024, "cuda": 4096}  # tokens in a forward pass, unless the profile says otherwise
# Memory for recordings, unless the profile says otherwise, and for a training step.
CPU_MEMORY = 1_000_000_000, 1_500_000_000  # bytes
GPU_SHARE = 0.4  # each, of what the weights leave free
# Where a checkpoint with a vision tower keeps its language model, in the two layouts that are in use.
TEXT_WEIGHTS = {
    r"^language_model\.model\.": "model.",
    r"^model\.language_model\.": "model.",
    r"^language_model\.lm_head": "lm_head",
}
# The self-check's limit on the error in log-probabilities, relative to their spread.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.2}


def load_model(
    name: str,
    folder: Path,
    precision: str = "float32",
    device: str = "auto",
    batch_size: int | None = None,
    recording_mb: float | None = None,
) -> Model:
    """With `auto` or `cuda`, a model is sharded over all visible GPUs."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device not in BATCH_SIZE or (device == "cuda" and not torch.cuda.is_available()):
        raise InputError(f"The device {device!r} is not available. Use auto, cpu, or cuda where there is a GPU.")
    logging.disable_progress_bar()
    too_large = InputError(f"The model {name} does not fit the visible GPUs. Use more of them, or the device `cpu`.")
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
            attn_implementation=STRETCHED[family.attention],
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
    model = Model(network, family, name, tokenizer, room, batch_size or BATCH_SIZE[device], budget)
    self_check(model)
    note(f"  {name} runs on {', '.join(sorted({str(parameter.device) for parameter in network.parameters()}))}")
    return model


def _share_memory(network: torch.nn.Module) -> tuple[int, int]:
    """A recording may lie on any one card, so the fullest counts."""
    free = [torch.cuda.mem_get_info(card)[0] for card in {x.device for x in network.parameters() if x.is_cuda}]
    return (int(GPU_SHARE * min(free)),) * 2 if free else CPU_MEMORY


@torch.no_grad()
def self_check(model: Model) -> None:
    """Resuming with no edit, at an odd and an even layer, must give what a plain forward pass gives."""
    texts = [f"The ferry left late, so the cook {rest}" for rest in ("said that", "took off all of")]
    contexts = [tuple(model.tokenizer.encode(text)) for text in texts]
    plain = torch.stack(
        [
            model.network(torch.tensor([context], device=model.device), logits_to_keep=1).logits[0, -1]
            for context in contexts
        ]
    )
    plain = plain.float().log_softmax(-1).cpu()
    tokens = plain[0].argsort()[:: max(1, plain.shape[1] // 100)]
    options = tuple((token,) for token in tokens.tolist())
    layers = sorted({max(0, model.layers // 2 - 1), model.layers // 2})
    recording = Recording(model, [Query(context, options, len(context) - 3) for context in contexts], layers)
    for layer in layers:
        resumed = torch.empty(len(contexts), len(options))
        for rows, pack in recording.packs(np.arange(len(contexts))):
            resumed[rows] = pack.resume(layer).cpu()
        error = float((resumed - plain[:, tokens]).square().mean().sqrt() / plain.std())
        if not error < TOLERANCE[model.network.dtype]:
            raise InputError(
                f"The model {model.name} fails the self-check: resumed at layer {layer}, its log-probabilities "
                f"differ from those of a plain forward pass by {error:.1%} of their spread. Results would be "
                "wrong. Try `precision: float32` and the library versions in envs/constraints.txt."
            )
