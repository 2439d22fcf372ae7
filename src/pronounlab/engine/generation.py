"""Greedy generation, with neurons masked."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor
from transformers import RepetitionPenaltyLogitsProcessor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.chat import end_tokens, find_reply
from pronounlab.engine.forward import forward, hooked
from pronounlab.engine.memory import halving
from pronounlab.engine.messages import Reply
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.models.adapter import LoadedModel, ModelAdapter
from pronounlab.progress import track

#: A reply's tokens, and whether the limit cut it off.
Written = tuple[list[int], bool]


def scaled_neurons(model: ModelAdapter, factors: np.ndarray) -> AbstractContextManager[None]:
    """Multiply each neuron by its factor, [layers, neurons], on every token that the model reads or writes."""
    hooks = {}
    for layer in np.flatnonzero((factors != 1).any(axis=1)).tolist():
        projection = model.neuron_projection(layer)
        hooks[projection] = torch.as_tensor(factors[layer]).to(projection.get_parameter("weight")).mul
    return hooked(hooks)


def generate(model: LoadedModel, prompts: Sequence[Tokens], limit: int, repetition_penalty: float = 1) -> list[Reply]:
    written = generate_tokens(model, prompts, limit, repetition_penalty)
    return [Reply(find_reply(model, tokens).partition("\n")[0].strip(), cut_off) for tokens, cut_off in written]


@halving
def generate_tokens(
    model: LoadedModel, prompts: Sequence[Tokens], limit: int, repetition_penalty: float = 1
) -> list[Written]:
    """Each reply ends at an end token, at the first line break after its text, or after `limit` tokens.

    The model's own generation settings, which may turn on sampling, are not used.
    """
    distinct = sorted(set(prompts))
    row_bytes = model.nbytes(keys=(max(map(len, distinct)) + limit) * model.layers)
    size = max(1, min(model.tokens_per_batch // 4, model.budget // (2 * row_bytes)))
    replies: dict[Tokens, Written] = {}
    for start in track(range(0, len(distinct), size), "generating"):
        batch = distinct[start : start + size]
        replies.update(zip(batch, _generate(model, batch, limit, repetition_penalty), strict=True))
    return [replies[prompt] for prompt in prompts]


@torch.no_grad()
def _generate(model: LoadedModel, prompts: Sequence[Tokens], limit: int, penalty: float) -> list[Written]:
    decoder, ends = _Decoder(model, prompts, limit), end_tokens(model)
    written: list[list[int]] = [[] for _ in prompts]
    rows, running = np.arange(len(prompts)), np.ones(len(prompts), bool)
    for _ in range(limit):
        logits = decoder.step()
        if penalty != 1:
            seen = torch.as_tensor(decoder.tokens, device=logits.device)
            logits = RepetitionPenaltyLogitsProcessor(float(penalty))(seen, logits)
        tokens = logits.argmax(-1).cpu().numpy()
        decoder.append(tokens)
        for index in np.flatnonzero(running):
            reply = written[rows[index]]
            if tokens[index] not in ends:
                reply.append(int(tokens[index]))
            running[index] = tokens[index] not in ends and "\n" not in find_reply(model, reply)
        if not running.any():
            break
        if running.mean() < 0.75:  # dropping rows copies the cache, so it waits until it pays
            decoder.keep(running)
            rows, running = rows[running], running[running]
    cut_off = set(rows[running].tolist())
    return [(reply, row in cut_off) for row, reply in enumerate(written)]


class _Decoder:
    """A batch of prompts, aligned on the right, with a cache that is filled in place."""

    def __init__(self, model: LoadedModel, prompts: Sequence[Tokens], limit: int) -> None:
        tree = PrefixTree(prompts)
        length = max(map(len, prompts))
        # Padding repeats a row's first token, which leaves the repetition penalty as it is.
        nodes = np.array([np.pad(tree.paths[prompt], (length - len(prompt), 0), "edge") for prompt in prompts])
        self.model, self.tokens = model, tree.tokens[nodes]
        self.padding = np.array([length - len(prompt) for prompt in prompts])
        store, passes = ActivationCache(np.arange(len(tree))), TreeForward(model, tree)
        for batch in passes.batches("reading prompts"):
            passes.run(batch, NOTHING)
            store.put_cache(passes, batch)
        nodes = np.pad(nodes, ((0, 0), (0, limit)))
        self.cache = [  # per layer, [2, rows, key heads, tokens, head size]
            store.tensors.pop(layer)[:, 0, :, nodes].transpose(1, 2).contiguous() for layer in range(model.layers)
        ]

    def step(self) -> Tensor:
        """Logits [rows, vocabulary] for the token after the last."""
        length = self.tokens.shape[1]

        def extend(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            cache = self.cache[layer][..., :length, :]
            cache[0, :, :, -1:], cache[1, :, :, -1:] = keys, values
            return cache[0], cache[1]

        positions = np.arange(length) - self.padding[:, None]
        layout = PassLayout(self.tokens[:, -1:].copy(), positions, np.stack([np.zeros_like(positions), positions >= 0]))
        return forward(self.model, layout, extend, read=np.array([0]))[:, 0]

    def append(self, tokens: np.ndarray) -> None:
        self.tokens = np.column_stack([self.tokens, tokens])

    def keep(self, rows: np.ndarray) -> None:
        self.tokens, self.padding = self.tokens[rows], self.padding[rows]
        for layer, cache in enumerate(self.cache):
            self.cache[layer] = cache[:, rows]
