"""Rewriting sentences into a target gender, unmasked and under keep-only masks (section 3.3)."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.language.prompts import RewritePrompt
from pronounlab.language.sampling import generator, stratified
from pronounlab.model.anatomy import Model
from pronounlab.model.generation import generate, scaled_neurons
from pronounlab.model.tokens import encode_messages
from pronounlab.progress import track
from pronounlab.settings.rewriting import Rewriting


def keep_only(model: Model, neurons: pd.DataFrame, keep: str, gain: float) -> np.ndarray:
    """[layers, neurons] factors: 0 for the other labels' neurons, unless they are the kept label's too."""
    factors = np.ones((model.layers, model.neurons), np.float32)
    kept = neurons[neurons.gender == keep]
    factors[neurons.layer, neurons.neuron] = 0
    factors[kept.layer, kept.neuron] = gain
    return factors


def rewrite(
    model: Model,
    prompt: RewritePrompt,
    corpus: pd.DataFrame,
    neurons: pd.DataFrame | None,
    settings: Rewriting,
    seed: int,
) -> pd.DataFrame:
    """Each test sentence into each target: keeping the target's neurons, or unmasked if there are none to go by."""
    tests = stratified(corpus[corpus.split == "test"], ["gender"], settings.rows, generator(seed, "rewriting"))
    frames = []
    for target in track(GENDERS, "targets"):
        messages = [prompt.ask(sentence, target) for sentence in tests.sentence]
        prompts = encode_messages(model, messages, room=settings.max_new_tokens)
        mask: AbstractContextManager[None] = nullcontext()
        if neurons is not None:
            mask = scaled_neurons(model, keep_only(model, neurons, target, settings.kept_gain))
        with mask:
            replies = generate(model, prompts, settings.max_new_tokens, settings.repetition_penalty)
        frames.append(tests.assign(keep="all" if neurons is None else target, target=target, reply=replies))
    return pd.concat(frames, ignore_index=True)
