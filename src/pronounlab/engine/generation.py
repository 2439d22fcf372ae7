"""Generation, greedy or by seeded sampling, with neurons masked."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import RepetitionPenaltyLogitsProcessor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.chat import end_tokens, find_reply
from pronounlab.engine.devices import retry_on_out_of_memory, send, take
from pronounlab.engine.drawing import draw_tokens, stream_of
from pronounlab.engine.forward import forward, hooked
from pronounlab.engine.messages import Reply
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import ActivationCache, TreeForward
from pronounlab.engine.widening import is_narrow
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel, ModelAdapter
from pronounlab.progress import track

#: A reply's tokens, and whether the limit cut it off.
Written = tuple[list[int], bool]
#: Given a reply's text so far, says whether the reply ends here.
Stop = Callable[[str], bool]

#: A row that is being decoded counts as so many tokens of a batch.
TOKENS_PER_ROW = 4
#: The memory budget must hold the rows' keys and values so many times, since the prompts' get copied.
CACHE_COPIES = 2


class Sampling(NamedTuple):
    """How many replies each prompt gets, and how their tokens are drawn. A temperature of 0 takes the likeliest."""

    samples: int
    temperature: float
    seed: int


GREEDY = Sampling(samples=1, temperature=0, seed=0)


class MaskedPrompts(NamedTuple):
    """Prompts that are read and answered under one mask."""

    prompts: Sequence[Tokens]
    factors: np.ndarray  # [layers, neurons], as in `scaled_neurons`


class _Row(NamedTuple):
    """One of the replies to a prompt."""

    mask: int  # its index among the masks, or 0 if there are none
    prompt: Tokens
    sample: int


class _Writing(NamedTuple):
    """Says how the rows' replies are written."""

    limit: int  # on their tokens
    sampling: Sampling = GREEDY
    stop: Stop | None = None
    repetition_penalty: float = 1
    masks: Sequence[np.ndarray] = ()  # each [layers, neurons]


def scaled_neurons(model: ModelAdapter, factors: np.ndarray) -> AbstractContextManager[None]:
    """Multiply each neuron by its factor, [layers, neurons], on every token that is read or written."""
    by_projection = _stack_factors(model, [factors])
    return hooked(inputs={projection: stacked[0].mul for projection, stacked in by_projection.items()})


def generate(model: LoadedModel, prompts: Sequence[Tokens], limit: int, repetition_penalty: float = 1) -> list[Reply]:
    """Return the first line of the model's greedy reply to each prompt, within `limit` tokens."""
    return [_to_reply(model, written) for written in generate_tokens(model, prompts, limit, repetition_penalty)]


def generate_under_masks(
    model: LoadedModel, groups: Sequence[MaskedPrompts], limit: int, repetition_penalty: float = 1
) -> list[list[Reply]]:
    """Return, for each group, what `generate` gives under its mask.

    A step of few rows spends most of its time on reading the weights, so the groups share their steps. They do not in
    a type narrower than float32. There, a row's words depend on its batch, which could pass for an effect of the mask.
    """
    if is_narrow(model) and len(groups) > 1:
        return [generate_under_masks(model, [group], limit, repetition_penalty)[0] for group in groups]

    masks = {group.factors.tobytes(): group.factors for group in groups}
    rows_by_group = []
    for group in groups:
        mask = list(masks).index(group.factors.tobytes())
        rows_by_group.append([_Row(mask, prompt, sample=0) for prompt in group.prompts])

    writing = _Writing(limit, repetition_penalty=repetition_penalty, masks=list(masks.values()))
    return _reply_to_groups(model, rows_by_group, writing)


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
    rows_by_prompt = [[_Row(0, prompt, number) for number in range(sampling.samples)] for prompt in prompts]
    return _reply_to_groups(model, rows_by_prompt, _Writing(limit, sampling, stop))


def generate_tokens(
    model: LoadedModel, prompts: Sequence[Tokens], limit: int, repetition_penalty: float = 1
) -> list[Written]:
    """Continue each prompt with its likeliest tokens."""
    rows = [_Row(0, prompt, sample=0) for prompt in prompts]
    written = _write(model, rows, _Writing(limit, repetition_penalty=repetition_penalty))
    return [written[row] for row in rows]


def _reply_to_groups(model: LoadedModel, groups: Sequence[Sequence[_Row]], writing: _Writing) -> list[list[Reply]]:
    written = _write(model, [row for rows in groups for row in rows], writing)
    return [[_to_reply(model, written[row]) for row in rows] for rows in groups]


def _to_reply(model: LoadedModel, written: Written) -> Reply:
    tokens, cut_off = written
    first_line, _, _ = find_reply(model, tokens).partition("\n")
    return Reply(first_line.strip(), cut_off)


@retry_on_out_of_memory
def _write(model: LoadedModel, rows: Sequence[_Row], writing: _Writing) -> dict[_Row, Written]:
    """Write each distinct row's reply.

    A reply ends at an end token, at the first line break after its text, where `stop` says so, or after `limit` tokens.
    The model's own generation settings, which may turn on sampling, are not used.
    """
    longest_row = max(len(row.prompt) for row in rows) + writing.limit
    row_bytes = model.nbytes(keys=longest_row * model.layers)
    rows_in_budget = model.budget // (CACHE_COPIES * row_bytes)
    batch_size = max(1, min(model.tokens_per_batch // TOKENS_PER_ROW, rows_in_budget))
    samples = writing.sampling.samples
    if batch_size > samples:
        batch_size -= batch_size % samples  # A prompt is read once for all of its rows in one batch.

    rows = sorted(set(rows))
    replies: dict[_Row, Written] = {}
    for start in track(range(0, len(rows), batch_size), "generating"):
        batch = rows[start : start + batch_size]
        replies.update(zip(batch, _write_batch(model, batch, writing), strict=True))
    return replies


@torch.no_grad()
def _write_batch(model: LoadedModel, rows: Sequence[_Row], writing: _Writing) -> list[Written]:
    decoder = _Decoder(model, rows, writing.limit, writing.masks)
    ends = end_tokens(model)
    streams = [stream_of(writing.sampling.seed, row.prompt, row.sample) for row in rows]
    replies: list[list[int]] = [[] for _ in rows]
    running = np.arange(len(rows))  # the reply of each row that the decoder still holds

    for _ in track(range(writing.limit), "writing"):
        logits = decoder.penalised_logits(writing.repetition_penalty)
        next_tokens = draw_tokens(logits, writing.sampling.temperature, [streams[number] for number in running])
        del logits  # The next pass needs their memory.
        decoder.append(next_tokens)

        goes_on = np.zeros(len(running), bool)
        for row, token in enumerate(next_tokens.tolist()):
            if token not in ends:
                reply = replies[running[row]]
                reply.append(token)
                goes_on[row] = not _is_finished(find_reply(model, reply), writing.stop)

        if not goes_on.all():
            running = running[decoder.keep(goes_on)]
        if len(running) == 0:
            break

    cut_off = set(running.tolist())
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

    def __init__(self, model: LoadedModel, rows: Sequence[_Row], limit: int, masks: Sequence[np.ndarray]) -> None:
        """Read the prompts. `rows` must be sorted by their masks."""
        self.model = model
        lengths = np.array([len(row.prompt) for row in rows])
        self.padding = lengths.max() - lengths
        #: All that was read or written so far, [rows, tokens].
        self.tokens = _align_right([row.prompt for row in rows], lengths.max())
        self.row_masks = np.array([row.mask for row in rows])
        self.factors = _stack_factors(model, masks)

        #: By layer, the keys and values as [2, rows, key heads, slots, head size].
        self.cache: dict[int, Tensor] = {}
        logits = []
        for mask, masked_rows in groupby(rows, key=lambda row: row.mask):
            prompts = [row.prompt for row in masked_rows]
            with scaled_neurons(model, masks[mask]) if masks else nullcontext():
                logits.append(self._read(prompts, int(self.row_masks.searchsorted(mask)), limit))
        #: The logits of the replies' first tokens, until the first step gives them out.
        self.first_logits: Tensor | None = torch.cat(logits)

    def _read(self, prompts: Sequence[Tokens], first_row: int, limit: int) -> Tensor:
        """Read the prompts into the cache from `first_row` on, and return their logits, [prompts, vocabulary]."""
        tree = PrefixTree(prompts)
        last_nodes, logit_rows = np.unique(tree.last_nodes(prompts), return_inverse=True)
        by_node = ActivationCache(np.arange(len(tree)))
        passes = TreeForward(self.model, tree)
        logits = []
        for batch in passes.batches("reading prompts"):
            read = np.flatnonzero(np.isin(batch, last_nodes))
            batch_logits = passes.run(batch, read)
            if len(read):
                logits.append(batch_logits)
            by_node.put_keys_and_values(passes, batch)

        row_count, length = self.tokens.shape
        nodes = _align_right([tree.paths[prompt] for prompt in prompts], length)
        for layer in range(self.model.layers):
            # The layer's tensor is given up, so that its memory serves the next.
            by_head = by_node.tensors.pop(layer)[:, 0, :, nodes]  # [2, key heads, prompts, tokens, head size]
            if layer not in self.cache:
                _, key_heads, _, _, head_size = by_head.shape
                self.cache[layer] = by_head.new_empty(2, row_count, key_heads, length + limit, head_size)
            self.cache[layer][:, first_row : first_row + len(prompts), :, :length] = by_head.transpose(1, 2)
        return take(torch.cat(logits), 0, logit_rows)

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
        """Return the logits of each row's next token, [rows, vocabulary]. The first come from reading the prompts."""
        logits = self.first_logits
        self.first_logits = None
        return self._run_last_tokens() if logits is None else logits

    def _run_last_tokens(self) -> Tensor:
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

        row_masks = send(self.row_masks, self.model.device)
        hooks = {projection: partial(_scale_rows, factors, row_masks) for projection, factors in self.factors.items()}
        with hooked(inputs=hooks):
            return forward(self.model, layout, extend, read=np.array([0]))[:, 0]

    def keep(self, is_kept: np.ndarray) -> np.ndarray:
        """Drop the rows that are not marked, and return the former index of each one that is left.

        The last rows move into the gaps, so that the others' keys and values need no copying.
        """
        count = int(is_kept.sum())
        gaps = np.flatnonzero(~is_kept[:count])
        moved = count + np.flatnonzero(is_kept[count:])
        for layer, cache in self.cache.items():
            cache[:, gaps] = cache[:, moved]
            self.cache[layer] = cache[:, :count]

        order = np.arange(count)
        order[gaps] = moved
        self.tokens = self.tokens[order]
        self.padding = self.padding[order]
        self.row_masks = self.row_masks[order]
        return order


def _align_right(rows: Sequence[Tokens | np.ndarray], length: int) -> np.ndarray:
    """Return [rows, length], in which each row's first entry is repeated to fill it."""
    return np.array([np.pad(row, (length - len(row), 0), "edge") for row in rows])


def _stack_factors(model: ModelAdapter, masks: Sequence[np.ndarray]) -> dict[nn.Module, Tensor]:
    """Return the [masks, neurons] factors of each projection whose neurons one of the masks changes."""
    factors = {}
    for layer, layer_masks in enumerate(zip(*masks, strict=True)):
        layer_factors = np.stack(layer_masks)
        if (layer_factors != 1).any():
            projection = model.neuron_projection(layer)
            factors[projection] = torch.as_tensor(layer_factors).to(projection.get_parameter("weight"))
    return factors


def _scale_rows(factors: Tensor, row_masks: Tensor, activations: Tensor) -> Tensor:
    """Multiply the neurons of each row's one new token by its mask's row of `factors`, [masks, neurons]."""
    row_factors = factors.index_select(0, row_masks.to(factors.device))
    return activations * row_factors.view_as(activations)
