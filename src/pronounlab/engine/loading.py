"""Loading a model for the engine, and proving that the engine is exact on it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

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

# The self-check's limit on the error in log-probabilities, relative to their spread.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.2, torch.float16: 0.05, torch.float64: 1e-3}


def load_model(
    name: str, files: Path | Located, precision: str = "float32", device: str = "auto", **limits: Any
) -> Model:
    """`limits` are a profile's `batch_size` and `recording_mb`."""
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


def borrow_model(name: str, module: Any, tokenizer: Any, modules: Mapping[str, str] = {}, **limits: Any) -> Model:
    """One that the caller has loaded, and that stays as it is."""
    model = adapt(name, borrow(module, name, CHUNKED), tokenizer, modules, **limits)
    self_check(model)
    return model


@contextmanager
def own_attention(model: Model) -> Iterator[None]:
    """transformers' own, in place of the engine's."""
    config = model.network.config
    ours, config._attn_implementation = config._attn_implementation, "eager"
    try:
        yield
    finally:
        config._attn_implementation = ours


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
