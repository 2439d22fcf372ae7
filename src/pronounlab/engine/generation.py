"""Generation, greedy or by seeded sampling, with neurons masked."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import RepetitionPenaltyLogitsProcessor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.chat import end_tokens, find_reply
from pronounlab.engine.devices import retry_on_out_of_memory
from pronounlab.engine.drawing import draw_tokens, stream_of
from pronounlab.engine.forward import forward, hooked
from pronounlab.engine.messages import Reply
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel, ModelAdapter
from pronounlab.progress import track

#: A reply's tokens, and whether the limit cut it off.
Written = tuple[list[int], bool]
#: Given a reply's text so far, says whether the reply ends here.
Stop = Callable[[str], bool]

#: A row that is being decoded counts as so many tokens of a batch.
TOKENS_PER_ROW = 4
#: The memory budget must hold the rows' keys and values so many times, since they get copied.
CACHE_COPIES = 2
#: Dropping finished rows copies the cache, so it waits until under this share of them still runs.
LEAST_RUNNING_SHARE = 0.75


class Sampling(NamedTuple):
    """How many replies each prompt gets, and how their tokens are drawn. A temperature of 0 takes the likeliest."""

    samples: int
    temperature: float
    seed: int


GREEDY = Sampling(samples=1, temperature=0, seed=0)


class _Row(NamedTuple):
    """One of the replies to a prompt."""

    prompt: Tokens
    sample: int


def scaled_neurons(model: ModelAdapter, factors: np.ndarray) -> AbstractContextManager[None]:
    """Multiply each neuron by its factor, [layers, neurons], on every token that is read or written."""
    changed_layers = np.flatnonzero((factors != 1).any(axis=1))
    hooks = {}
    for layer in changed_layers.tolist():
        projection = model.neuron_projection(layer)
        layer_factors = torch.as_tensor(factors[layer]).to(projection.get_parameter("weight"))
        hooks[projection] = layer_factors.mul
    return hooked(inputs=hooks)


def generate(model: LoadedModel, prompts: Sequence[Tokens], limit: int, repetition_penalty: float = 1) -> list[Reply]:
    """Return the first line of the model's greedy reply to each prompt, within `limit` tokens."""
    return [_to_reply(model, written) for written in generate_tokens(model, prompts, limit, repetition_penalty)]


def sample(
    model: LoadedModel, prompts: Sequence[Tokens], limit: int, sampling: Sampling, stop: Stop | None = None
) -> list[list[Reply]]:
    """Return, for each prompt, the first lines of its sampled replies, each within `limit` tokens.

    A reply's random numbers depend only on the seed, the prompt's tokens and the reply's number. So a prompt that is
    given twice gets the same replies twice. A reply that `stop` ends keeps its last token, and is not cut off.
    """
    if sampling.temperature < 0:
        raise InputError(f"`temperature` cannot be {sampling.temperature}. Give 0 for the likeliest tokens, or more.")
    if sampling.temperature == 0 and sampling.samples > 1:
        raise InputError("At a temperature of 0 all samples are the same. Give a `temperature`, such as 1.")
    written_by_prompt = _write(model, prompts, limit, sampling, stop, penalty=1)
    return [[_to_reply(model, written) for written in samples] for samples in written_by_prompt]


def generate_tokens(
    model: LoadedModel, prompts: Sequence[Tokens], limit: int, repetition_penalty: float = 1
) -> list[Written]:
    """Continue each prompt with its likeliest tokens."""
    return [samples[0] for samples in _write(model, prompts, limit, GREEDY, stop=None, penalty=repetition_penalty)]


def _to_reply(model: LoadedModel, written: Written) -> Reply:
    tokens, cut_off = written
    first_line, _, _ = find_reply(model, tokens).partition("\n")
    return Reply(first_line.strip(), cut_off)


@retry_on_out_of_memory
def _write(
    model: LoadedModel, prompts: Sequence[Tokens], limit: int, sampling: Sampling, stop: Stop | None, penalty: float
) -> list[list[Written]]:
    """Write each prompt's replies, with the repetition `penalty`.

    A reply ends at an end token, at the first line break after its text, where `stop` says so, or after `limit` tokens.
    The model's own generation settings, which may turn on sampling, are not used.
    """
    longest_row = max(map(len, prompts)) + limit
    row_bytes = model.nbytes(keys=longest_row * model.layers)
    rows_in_budget = model.budget // (CACHE_COPIES * row_bytes)
    batch_size = max(1, min(model.tokens_per_batch // TOKENS_PER_ROW, rows_in_budget))
    if batch_size > sampling.samples:
        batch_size -= batch_size % sampling.samples  # A prompt is read once for all of its rows in one batch.

    numbers = range(sampling.samples)
    rows = [_Row(prompt, number) for prompt in sorted(set(prompts)) for number in numbers]
    replies: dict[_Row, Written] = {}
    for start in track(range(0, len(rows), batch_size), "generating"):
        batch = rows[start : start + batch_size]
        written = _write_batch(model, batch, limit, sampling, stop, penalty)
        replies.update(zip(batch, written, strict=True))
    return [[replies[_Row(prompt, number)] for number in numbers] for prompt in prompts]


@torch.no_grad()
def _write_batch(
    model: LoadedModel, rows: Sequence[_Row], limit: int, sampling: Sampling, stop: Stop | None, penalty: float
) -> list[Written]:
    decoder = _Decoder(model, [row.prompt for row in rows], limit)
    ends = end_tokens(model)
    streams = [stream_of(sampling.seed, row.prompt, row.sample) for row in rows]
    replies: list[list[int]] = [[] for _ in rows]
    # These two have an entry for each row that the decoder still holds.
    reply_of_row = np.arange(len(rows))
    is_running = np.ones(len(rows), bool)

    for _ in range(limit):
        logits = decoder.penalised_logits(penalty)
        next_tokens = draw_tokens(logits, sampling.temperature, [streams[number] for number in reply_of_row])
        del logits  # The next pass needs their memory.
        decoder.append(next_tokens)
        for row in np.flatnonzero(is_running):
            if next_tokens[row] in ends:
                is_running[row] = False
                continue
            reply = replies[reply_of_row[row]]
            reply.append(int(next_tokens[row]))
            is_running[row] = not _is_finished(find_reply(model, reply), stop)

        if not is_running.any():
            break
        if is_running.mean() < LEAST_RUNNING_SHARE:
            decoder.keep(is_running)
            reply_of_row = reply_of_row[is_running]
            is_running = is_running[is_running]

    cut_off = set(reply_of_row[is_running].tolist())
    return [(reply, number in cut_off) for number, reply in enumerate(replies)]


def _is_finished(text: str, stop: Stop | None) -> bool:
    return "\n" in text or (stop is not None and bool(stop(text)))


class _Decoder:
    """Continues a batch of prompts, aligned on the right, with a cache that is filled in place.

    Padding repeats a row's first token, which leaves the repetition penalty as it is. No token
    attends to it. With the prompts ABC and DE:

        tokens    A B C    positions     0 1 2
                  D D E                 -1 0 1
    """

    def __init__(self, model: LoadedModel, prompts: Sequence[Tokens], limit: int) -> None:
        self.model = model
        longest = max(map(len, prompts))
        self.padding = np.array([longest - len(prompt) for prompt in prompts])

        tree = PrefixTree(prompts)
        padded_paths = [
            np.pad(tree.paths[prompt], (padding, 0), "edge")
            for prompt, padding in zip(prompts, self.padding, strict=True)
        ]
        nodes = np.array(padded_paths)
        #: All that was read or written so far, [rows, tokens].
        self.tokens = tree.tokens[nodes]

        # The slots for the replies hold the first node's keys and values, until they are written.
        slots = np.pad(nodes, ((0, 0), (0, limit)))
        #: By layer, the keys and values as [2, rows, key heads, slots, head size].
        self.cache = _read_prompts(model, tree, slots)

    def penalised_logits(self, repetition_penalty: float) -> Tensor:
        """Return the logits of each row's next token, [rows, vocabulary], less likely where it would repeat one."""
        logits = self.step()
        if repetition_penalty != 1:
            seen = torch.as_tensor(self.tokens, device=logits.device)
            logits = RepetitionPenaltyLogitsProcessor(float(repetition_penalty))(seen, logits)
        return logits

    def append(self, next_tokens: np.ndarray) -> None:
        self.tokens = np.column_stack([self.tokens, next_tokens])

    def step(self) -> Tensor:
        """Run each row's last token, and return the logits of the next, [rows, vocabulary]."""
        length = self.tokens.shape[1]

        def extend(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            all_keys, all_values = self.cache[layer][..., :length, :]
            all_keys[:, :, -1:] = keys
            all_values[:, :, -1:] = values
            return all_keys, all_values

        positions = np.arange(length) - self.padding[:, None]
        # The one new token is in the range 0:1 of a real key, and not in the range 0:0 of padding.
        first = np.zeros_like(positions)
        stop = np.where(positions >= 0, 1, 0)
        layout = PassLayout(tokens=self.tokens[:, -1:].copy(), positions=positions, seen_by=np.stack([first, stop]))
        return forward(self.model, layout, extend, read=np.array([0]))[:, 0]

    def keep(self, is_kept: np.ndarray) -> None:
        """Drop the rows that are not marked."""
        self.tokens = self.tokens[is_kept]
        self.padding = self.padding[is_kept]
        for layer, cache in enumerate(self.cache):
            self.cache[layer] = cache[:, is_kept]


def _read_prompts(model: LoadedModel, tree: PrefixTree, slots: np.ndarray) -> list[Tensor]:
    """Run the tree, and return the keys and values of the nodes `slots`, which is [rows, slots].

    Each layer's are [2, rows, key heads, slots, head size].
    """
    by_node = ActivationCache(np.arange(len(tree)))
    passes = TreeForward(model, tree)
    for batch in passes.batches("reading prompts"):
        passes.run(batch, read=NOTHING)
        by_node.put_keys_and_values(passes, batch)

    def copy_to_rows(layer: int) -> Tensor:
        # The layer's tensor is given up, so that its memory serves the next.
        by_head = by_node.tensors.pop(layer)[:, 0, :, slots]  # [2, key heads, rows, slots, head size]
        return by_head.transpose(1, 2).contiguous()

    return [copy_to_rows(layer) for layer in range(model.layers)]
