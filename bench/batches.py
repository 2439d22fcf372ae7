"""What a peer's user would write first: plain transformers, and padded batches of prompts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.side import Prepared
from bench.workloads import CHOICE, DEVICE, PRECISION, Inputs
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.prompts import Prompt

BATCH = {"cpu": 16, "cuda": 64}[DEVICE]  # prompts. Larger batches are no faster on a CPU.

#: A layer, and one of its heads or tokens.
Cell = tuple[int, int]


class PlainModel(NamedTuple):
    network: Any
    tokenizer: Any


class Batch(NamedTuple):
    """Prompts that are padded on the left, so that only the last position needs logits."""

    inputs: dict[str, Tensor]
    options: Tensor  # [rows, options] tokens
    sites: list[int]  # the index of each row's introduction's pronoun

    def scores(self, logits: Tensor) -> Tensor:
        """Return the options' log-probabilities, as [rows, options]."""
        return logits[:, -1].float().log_softmax(-1).gather(1, self.options)


def load_tokenizer(inputs: Inputs) -> Any:
    return AutoTokenizer.from_pretrained(inputs.folder, padding_side="left")


def load_plain(inputs: Inputs) -> PlainModel:
    network = AutoModelForCausalLM.from_pretrained(inputs.folder, dtype=PRECISION, device_map=DEVICE)
    return PlainModel(network.eval().requires_grad_(False), load_tokenizer(inputs))


def encode(
    plain: PlainModel, rows: pd.DataFrame, column: str, length: int | None = None, prompt: Prompt = CHOICE
) -> Batch:
    """Ask about the passages in `column`. They are padded to `length`, or else to the longest."""
    questions = list(map(prompt.ask, restore(rows, column), rows.order))
    texts = [question.message.text.rstrip(" ") for question in questions]
    padding = {"padding": "max_length", "max_length": length} if length else {"padding": True}
    encoded = plain.tokenizer(texts, return_tensors="pt", **padding)

    gap = " " if prompt.is_cloze else ""
    options = []
    sites = []
    for row, question in enumerate(questions):
        tokens = plain.tokenizer([gap + option for option in question.options], add_special_tokens=False).input_ids
        if max(map(len, tokens)) > 1:
            raise SystemExit("The peers' code needs a model whose pronouns are single tokens.")
        options.append(tokens)
        _, pronoun_end = question.spans["g"]
        sites.append(encoded.char_to_token(row, pronoun_end - 1))

    return _to_batch(plain, encoded, options, sites)


def encode_task(plain: PlainModel, pairs: pd.DataFrame, column: str) -> Batch:
    """Encode the prompts in one column of a task's pairs. The options are the base's answer and the source's."""
    encoded = plain.tokenizer(list(pairs[column]), return_tensors="pt", padding=True)
    return _to_batch(plain, encoded, _encode_answers(plain, pairs), sites=[])


def _encode_answers(plain: PlainModel, pairs: pd.DataFrame) -> list[list[list[int]]]:
    """Give the tokens of each row's options."""
    answers = []
    for options in pairs.options:
        answers.append(plain.tokenizer([f" {option}" for option in options], add_special_tokens=False).input_ids)
    return answers


def _to_batch(plain: PlainModel, encoded: Any, options: list[list[list[int]]], sites: list[int]) -> Batch:
    device = plain.network.device
    tensors = {name: encoded[name].to(device) for name in ("input_ids", "attention_mask")}
    tensors["position_ids"] = (tensors["attention_mask"].cumsum(1) - 1).clamp(min=0)
    return Batch(tensors, torch.tensor(options, device=device)[..., 0], sites)


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, math.ceil(len(rows) / BATCH))


def by_length(texts: pd.Series) -> list[np.ndarray]:
    """Split the texts' positions into batches, with texts of similar length together."""
    return in_batches(np.argsort(texts.str.len().to_numpy()))


def sampled_heads(layers: int, heads: int) -> list[Cell]:
    """Choose one head in the middle of each sixth of the model. Their mean cost is that of all heads."""
    return [(layers * twelfth // 12, twelfth % heads) for twelfth in range(1, 12, 2)]


def for_all_cells(effects: dict[Cell, float], layers: int, columns: int) -> list[float]:
    """List the effects layer by layer, with NaN for the cells that were not run."""
    return [effects.get((layer, column), np.nan) for layer in range(layers) for column in range(columns)]


def prepare_heads(layers: int, heads: int, patch: Callable[[list[Cell]], dict[Cell, float]]) -> Prepared:
    """Time a sample of the first `layers`' heads. `patch` records what it needs, and gives each chosen one's effect."""
    chosen = sampled_heads(layers, heads)

    def effects() -> list[float]:
        return for_all_cells(patch(chosen), layers, heads)

    return Prepared(effects, share=len(chosen) / (layers * heads), once=lambda: patch([]))


class MapBatch(NamedTuple):
    """A task's pairs, padded on the right so that an index is the same token in all of them."""

    base: Tensor  # [rows, tokens]
    source: Tensor
    ends: Tensor  # [rows]: the index of each one's last token
    answers: Tensor  # [rows, 2]: the tokens of the base's answer and the source's

    @classmethod
    def of(cls, plain: PlainModel, inputs: Inputs) -> "MapBatch":
        pairs = inputs.task_pairs("token_map").frame
        device = plain.network.device

        def tokenise(texts: pd.Series) -> Any:
            return plain.tokenizer(list(texts), padding=True, padding_side="right", return_tensors="pt").to(device)

        base = tokenise(pairs.base)
        source = tokenise(pairs.source)
        answers = _encode_answers(plain, pairs)
        ends = base.attention_mask.sum(1) - 1
        return cls(base.input_ids, source.input_ids, ends, torch.tensor(answers, device=device).squeeze(2))

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments with which a pass computes logits only from the shortest row's end on."""
        return {"logits_to_keep": self.base.shape[1] - int(self.ends.min()), "use_cache": False}

    def margins(self, logits: Tensor) -> Tensor:
        """Return the logit of the source's answer less that of the base's, for each row."""
        at_ends = logits[range(len(logits)), self.ends - self.ends.min()]
        return at_ends.float().gather(1, self.answers).diff()[:, 0]

    def prepare(self, inputs: Inputs, patch: Callable[[list[Cell]], list[Tensor]]) -> Prepared:
        """Time every token at three layers. `patch` gives the margins with no patch, and then with each cell's."""
        length = self.base.shape[1]
        cells = [(layer, token) for layer in inputs.das_layers for token in range(length)]

        def effects() -> list[float]:
            before, *patched = patch(cells)
            means = {}
            for (layer, token), after in zip(cells, patched, strict=True):
                means[layer, token] = (after - before)[self.ends >= token].mean().item()
            return for_all_cells(means, inputs.layers, length)

        return Prepared(effects, share=len(inputs.das_layers) / inputs.layers, once=lambda: patch([]))
