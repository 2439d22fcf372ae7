"""Loading a model for the engine, and proving that the engine is exact on it."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from pronounlab.engine.attention import CHUNKED
from pronounlab.engine.forward import hooked
from pronounlab.engine.recording import Recording
from pronounlab.engine.tokens import Query
from pronounlab.errors import InputError, brief
from pronounlab.models.adapter import LONGEST_CHECKED, Model
from pronounlab.models.families import FAMILIES
from pronounlab.models.hub import Located
from pronounlab.models.loading import adapt, borrow, read_model
from pronounlab.models.naming import find_model
from pronounlab.models.precision import full_float32, use_full_float32

# The self-check's limit on the error in log-probabilities, relative to their spread.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.2, torch.float16: 0.05, torch.float64: 1e-3}
WIDENED = "widened"  # the name under which transformers knows `_attend_in_float32`


def load_model(
    name: str, files: Path | Located, precision: str = "float32", device: str = "auto", **limits: Any
) -> Model:
    """Load and check a model, and turn TF32 off. `limits` are a profile's `batch_size` and `recording_mb`."""
    use_full_float32()
    located = files if isinstance(files, Located) else Located(files)
    model = adapt(name, *read_model(name, located, CHUNKED, precision, device), located.modules, **limits)
    self_check(model)
    return model


def load_named(
    name: str,
    revision: str | None = None,
    precision: str = "float32",
    device: str = "auto",
    adapter: str | None = None,
    modules: Mapping[str, str] = {},
    **limits: Any,
) -> Model:
    """A hub id or a folder, outside a study."""
    with find_model(name, revision, adapter) as located:
        return load_model(adapter or name, located._replace(modules=modules), precision, device, **limits)


@full_float32()
def borrow_model(name: str, module: Any, tokenizer: Any, modules: Mapping[str, str] = {}, **limits: Any) -> Model:
    """Check a model that the caller has loaded. It stays as it is, and so do torch's settings."""
    model = adapt(name, borrow(module, name, CHUNKED), tokenizer, modules, **limits)
    self_check(model)
    return model


@contextmanager
def own_attention(model: Model) -> Iterator[None]:
    """Within the block, the model attends by its architecture's written-out formula, and not as the engine does.

    The formula keeps the scores as precisely as the engine does. Fused attention holds them in float32, whereas
    Qwen2.5's are so large that bfloat16 would round their differences away.
    """
    config = model.network.config
    chunked = config._attn_implementation
    is_fused = chunked == CHUNKED["sdpa"]
    config._attn_implementation = WIDENED if is_fused and model.network.dtype.itemsize < 4 else "eager"
    try:
        yield
    finally:
        config._attn_implementation = chunked


def _attend_in_float32(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    attend = vars(inspect.getmodule(module))["eager_attention_forward"]
    output, _ = attend(module, query.float(), key.float(), value.float(), mask, **options)
    return output.to(query.dtype), None


AttentionInterface.register(WIDENED, _attend_in_float32)
AttentionMaskInterface.register(WIDENED, AttentionMaskInterface()["eager"])


@torch.no_grad()
def self_check(model: Model) -> None:
    """Resuming with no edit, at an odd and an even layer, must give what a plain forward pass gives."""
    kind = model.network.config.model_type
    remedy = "Try `precision: float32` and the library versions in envs/constraints.txt."
    if kind not in FAMILIES:
        remedy = f"Its architecture {kind!r} cannot be served, unless other paths under `modules` mend it."
    try:
        layer, error = _find_error(model)
    except torch.OutOfMemoryError:
        raise
    except Exception as problem:  # an unlisted architecture can fail in any way
        raise InputError(f"The model {model.name} fails the self-check: {brief(problem)} {remedy}") from None
    if not error < TOLERANCE[model.network.dtype]:
        raise InputError(
            f"The model {model.name} fails the self-check: resumed at layer {layer}, its log-probabilities differ "
            f"from those of a plain forward pass by {error:.1%} of their spread. Results would be wrong. {remedy}"
        )


def _find_error(model: Model) -> tuple[int, float]:
    """The largest. An unlisted architecture also reads a text that is longer than its window."""
    config, texts = model.network.config, ["said that", "took off all of"]
    contexts = [tuple(model.tokenizer.encode(f"The ferry left late, so the cook {rest}")) for rest in texts]
    if config.model_type not in FAMILIES:
        length = min(24 + min(getattr(config, "sliding_window", None) or 24, LONGEST_CHECKED), model.context)
        contexts.append((contexts[1] * length)[:length])
    with own_attention(model), hooked({model.head_projection(0): lambda x: _check_heads(model, x)}):
        runs = [model.network(torch.tensor([context], device=model.device), logits_to_keep=1) for context in contexts]
    plain = torch.stack([run.logits[0, -1] for run in runs]).float().log_softmax(-1).cpu()
    tokens = plain[0].argsort()[:: max(1, plain.shape[1] // 100)]
    options = tuple((token,) for token in tokens.tolist())
    layers, errors = sorted({max(0, model.layers // 2 - 1), model.layers // 2}), {}
    recording = Recording(model, [Query(context, options, len(context) - 3) for context in contexts], layers)
    for layer in layers:
        resumed = torch.empty(len(contexts), len(options))
        for rows, batch in recording.batches(np.arange(len(contexts))):
            resumed[rows] = batch.resume(layer).cpu()
        errors[layer] = float(
            (resumed - plain[:, tokens]).square().mean(1).max().sqrt().nan_to_num(np.inf) / plain.std()
        )
    return max(errors.items(), key=lambda item: item[1])


def _check_heads(model: Model, outputs: Tensor) -> None:
    if outputs.ndim != 3 or outputs.shape[-1] != model.heads * model.shape.head_size:
        raise InputError(f"the input of `{model.family.head_projection}` is not its {model.heads} heads' outputs")
