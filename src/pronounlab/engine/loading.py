"""Loading a model for the engine, and proving that the engine is exact on it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from pronounlab.engine.attention import CHUNKED, find_eager_attention
from pronounlab.engine.recording import Recording
from pronounlab.engine.structure import Unfit, fit_to_structure
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import NOTHING, TreeForward
from pronounlab.engine.widening import is_narrow
from pronounlab.errors import InputError, brief
from pronounlab.models.adapter import LONGEST_CHECKED, LoadedModel
from pronounlab.models.families import FAMILIES
from pronounlab.models.hub import ModelFiles
from pronounlab.models.loading import adapt, borrow, read_model
from pronounlab.models.naming import find_model
from pronounlab.models.precision import full_float32, use_full_float32

#: The self-check's limit on the error in log-probabilities, relative to their spread.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.2, torch.float16: 0.05, torch.float64: 1e-3}
#: The name under which transformers knows `_attend_in_float32`.
WIDENED = "widened"
#: The self-check compares about so many entries of the vocabulary.
CHECKED_OPTIONS = 100
#: It resumes so many tokens at the end of each text.
RESUMED_TOKENS = 3
#: For an unlisted architecture, one text is so many tokens longer than the sliding window.
BEYOND_WINDOW = 24


def load_model(
    name: str, files: Path | ModelFiles, precision: str = "float32", device: str = "auto", **limits: Any
) -> LoadedModel:
    """Load and check a model, and turn TF32 off. `limits` are those of `adapt`, such as `batch_size`."""
    use_full_float32()
    if not isinstance(files, ModelFiles):
        files = ModelFiles(files)
    network, tokenizer = read_model(name, files, CHUNKED, precision, device)
    return _checked(adapt(name, network, tokenizer, files.modules, **limits))


def load_named(
    name: str,
    revision: str | None = None,
    precision: str = "float32",
    device: str = "auto",
    adapter: str | None = None,
    modules: Mapping[str, str] = {},
    **limits: Any,
) -> LoadedModel:
    """Load and check a model by its hub id or its folder, outside a study."""
    with find_model(name, revision, adapter) as files:
        return load_model(adapter or name, files._replace(modules=modules), precision, device, **limits)


@full_float32()
def borrow_model(name: str, module: Any, tokenizer: Any, modules: Mapping[str, str] = {}, **limits: Any) -> LoadedModel:
    """Check a model that the caller has loaded. It stays as it is, and so do torch's settings."""
    network = borrow(module, name, CHUNKED)
    return _checked(adapt(name, network, tokenizer, modules, **limits))


@contextmanager
def plain_attention(model: LoadedModel) -> Iterator[None]:
    """Within the block, the model attends by its architecture's written-out formula, and not as the engine does.

    The formula keeps the scores as precisely as the engine does. Fused attention holds them in float32, whereas
    Qwen2.5's are so large that bfloat16 would round their differences away.
    """
    config = model.network.config
    chunked = config._attn_implementation
    is_fused = chunked == CHUNKED["sdpa"]
    config._attn_implementation = WIDENED if is_fused and is_narrow(model) else "eager"
    try:
        yield
    finally:
        config._attn_implementation = chunked


def _attend_in_float32(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    attend = find_eager_attention(module)
    output, _ = attend(module, query.float(), key.float(), value.float(), attention_mask, **options)
    return output.to(query.dtype), None


AttentionInterface.register(WIDENED, _attend_in_float32)
AttentionMaskInterface.register(WIDENED, AttentionMaskInterface()["eager"])


@torch.no_grad()
def _checked(model: LoadedModel) -> LoadedModel:
    """Run the self-check: resuming with no edit, at an odd and an even layer, must give what a plain pass gives."""
    architecture = model.network.config.model_type
    remedy = "Try `precision: float32` and the library versions in envs/constraints.txt."
    if architecture not in FAMILIES:
        remedy = f"The engine cannot run the architecture {architecture!r} as it is. Choose another, such as a Llama."
    try:
        with plain_attention(model):
            model = fit_to_structure(model)
        _check_keys(model)
        layer, error = _find_error(model)
    except torch.OutOfMemoryError:
        raise
    except Unfit as reason:
        raise InputError(f"{model.name} fails the self-check: {reason}. {remedy}") from None
    except Exception as problem:  # an unlisted architecture can fail in any way
        raise InputError(
            f"{model.name} fails the self-check, since its code raises an error where the engine packs several texts "
            f"into one pass: {brief(problem)} {remedy}"
        ) from None
    if not error < TOLERANCE[model.network.dtype]:
        raise InputError(
            f"{model.name} fails the self-check: resumed at layer {layer}, its log-probabilities differ "
            f"from those of a plain forward pass by {error:.1%} of their spread. Results would be wrong. {remedy}"
        )
    return model


def _check_keys(model: LoadedModel) -> None:
    """Raise `Unfit` unless every layer has keys and values, from which a run can resume."""
    any_tokens = (5, 6, 7)
    tree = PrefixTree([any_tokens])
    passes = TreeForward(model, tree)
    passes.run(np.arange(len(tree)), read=NOTHING)
    for layer in range(model.layers):
        if layer not in passes.cache:
            raise Unfit(f"its layer {layer} has no keys and values of its own")
        keys, values = passes.cache[layer]
        if keys.shape != values.shape:
            raise Unfit(f"in its layer {layer}, keys and values differ in size")


def _find_error(model: LoadedModel) -> tuple[int, float]:
    """Return the layer from which resuming errs most, and that error.

    It is the largest root mean square error of a text's log-probabilities, over their standard deviation.
    """
    contexts = _write_contexts(model)
    with plain_attention(model):
        runs = [model.network(torch.tensor([context], device=model.device), logits_to_keep=1) for context in contexts]
    plain = torch.stack([run.logits[0, -1] for run in runs]).float().log_softmax(-1).cpu()

    # The options are evenly spaced, from the least likely token to the likeliest.
    spacing = max(1, plain.shape[1] // CHECKED_OPTIONS)
    tokens = plain[0].argsort()[::spacing]
    options = tuple((token,) for token in tokens.tolist())
    queries = [Query(context, options, site=len(context) - RESUMED_TOKENS) for context in contexts]
    middle = model.layers // 2
    layers = sorted({max(0, middle - 1), middle})
    recording = Recording(model, queries, layers)

    errors = {}
    for layer in layers:
        resumed = torch.empty(len(contexts), len(options))
        for rows, batch in recording.batches(np.arange(len(contexts))):
            resumed[rows] = batch.resume(layer).cpu()
        row_errors = (resumed - plain[:, tokens]).square().mean(1).sqrt()
        errors[layer] = float(row_errors.max().nan_to_num(np.inf) / plain.std())
    worst_layer = max(errors, key=lambda layer: errors[layer])
    return worst_layer, errors[worst_layer]


def _write_contexts(model: LoadedModel) -> list[Tokens]:
    """Return two texts that begin alike. An unlisted architecture also gets one that is longer than its window."""
    config = model.network.config
    texts = [f"The ferry left late, so the cook {rest}" for rest in ("said that", "took off all of")]
    contexts = [tuple(model.tokenizer.encode(text)) for text in texts]
    if config.model_type not in FAMILIES:
        window = getattr(config, "sliding_window", None) or BEYOND_WINDOW
        length = min(min(window, LONGEST_CHECKED) + BEYOND_WINDOW, model.context)
        repeated = contexts[1] * length
        contexts.append(repeated[:length])
    return contexts
