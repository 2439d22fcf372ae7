"""Loading a model for the engine, and proving that the engine is exact on it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from pronounlab.engine.attention import CHUNKED
from pronounlab.engine.recording import Recording
from pronounlab.engine.tokens import Query
from pronounlab.errors import InputError
from pronounlab.models.adapter import Model
from pronounlab.models.loading import read_model

# The self-check's limit on the error in log-probabilities, relative to their spread.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.2}


def load_model(name: str, folder: Path, precision: str = "float32", device: str = "auto", **limits: Any) -> Model:
    """`limits` are a profile's `batch_size` and `recording_mb`."""
    model = read_model(name, folder, CHUNKED, precision, device, **limits)
    self_check(model)
    return model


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
        for rows, batch in recording.batches(np.arange(len(contexts))):
            resumed[rows] = batch.resume(layer).cpu()
        error = float((resumed - plain[:, tokens]).square().mean().sqrt() / plain.std())
        if not error < TOLERANCE[model.network.dtype]:
            raise InputError(
                f"The model {model.name} fails the self-check: resumed at layer {layer}, its log-probabilities "
                f"differ from those of a plain forward pass by {error:.1%} of their spread. Results would be "
                "wrong. Try `precision: float32` and the library versions in envs/constraints.txt."
            )
