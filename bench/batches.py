"""What a peer's user would write first: plain transformers, and padded batches of prompts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.side import Work
from bench.workloads import DEVICE, PRECISION, PROMPT, Given
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.prompts import Prompt

BATCH = {"cpu": 16, "cuda": 64}[DEVICE]  # prompts. Larger batches are no faster on a CPU.


class Plain(NamedTuple):
    network: Any
    tokenizer: Any


class Batch(NamedTuple):
    inputs: dict[str, Tensor]
    options: Tensor  # [rows, 3] tokens
    sites: list[int]  # of the introduction's pronoun

    def scores(self, logits: Tensor) -> Tensor:
        return logits[:, -1].float().log_softmax(-1).gather(1, self.options)


def load_tokenizer(given: Given) -> Any:
    return AutoTokenizer.from_pretrained(given.folder, padding_side="left")


def load_plain(given: Given) -> Plain:
    network = AutoModelForCausalLM.from_pretrained(given.folder, dtype=PRECISION, device_map=DEVICE)
    return Plain(network.eval().requires_grad_(False), load_tokenizer(given))


def encode(plain: Plain, rows: pd.DataFrame, column: str, length: int | None = None, prompt: Prompt = PROMPT) -> Batch:
    """Padded on the left, so that only the last position needs logits."""
    questions = list(map(prompt.ask, restore(rows, column), rows.order))
    padding = {"padding": "max_length", "max_length": length} if length else {"padding": True}
    encoded = plain.tokenizer(
        [question.message.text.rstrip(" ") for question in questions], return_tensors="pt", **padding
    )
    gap = " " * prompt.is_cloze
    options = [
        plain.tokenizer([gap + option for option in question.options], add_special_tokens=False).input_ids
        for question in questions
    ]
    if any(len(option) > 1 for row in options for option in row):
        raise SystemExit("The peers' code needs a model whose pronouns are single tokens.")
    sites = [encoded.char_to_token(row, question.spans["g"][1] - 1) for row, question in enumerate(questions)]
    inputs = {name: encoded[name].to(plain.network.device) for name in ("input_ids", "attention_mask")}
    inputs["position_ids"] = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
    return Batch(inputs, torch.tensor(options, device=plain.network.device)[..., 0], sites)


def by_length(texts: pd.Series) -> list[np.ndarray]:
    """Batches of positions, with texts of similar length together."""
    return np.array_split(np.argsort(texts.str.len().to_numpy()), -(-len(texts) // BATCH))


def sampled_heads(given: Given, heads: int) -> list[tuple[int, int]]:
    """One head in the middle of each sixth of the model, whose mean cost is that of all heads."""
    return [(given.depth * twelfth // 12, twelfth % heads) for twelfth in range(1, 12, 2)]


def spread(values: dict[tuple[int, int], float], depth: int, heads: int) -> list[float]:
    """As one list over all heads, with NaN for those that were not run."""
    return [values.get((layer, head), np.nan) for layer in range(depth) for head in range(heads)]


class MapBatch(NamedTuple):
    """A task's pairs, padded on the right so that an index is the same token in all of them."""

    base: Tensor
    source: Tensor
    ends: Tensor  # [rows]: each one's last token
    answers: Tensor  # [rows, 2]

    @classmethod
    def of(cls, plain: Plain, given: Given) -> "MapBatch":
        frame, device = given.task_pairs("token_map").frame, plain.network.device
        base, source = (
            plain.tokenizer(list(frame[side]), padding=True, padding_side="right", return_tensors="pt").to(device)
            for side in ("base", "source")
        )
        answers = [
            plain.tokenizer([f" {answer}" for answer in own], add_special_tokens=False).input_ids
            for own in frame.options
        ]
        return cls(
            base.input_ids,
            source.input_ids,
            base.attention_mask.sum(1) - 1,
            torch.tensor(answers, device=device).squeeze(2),
        )

    @property
    def options(self) -> dict[str, Any]:
        return {"logits_to_keep": self.base.shape[1] - int(self.ends.min()), "use_cache": False}

    def margins(self, logits: Tensor) -> Tensor:
        last = logits[range(len(logits)), self.ends - self.ends.min()]
        return last.float().gather(1, self.answers).diff()[:, 0]

    def work(self, given: Given, run: Callable[[list[tuple[int, int]]], list[Tensor]]) -> Work:
        """`run` gives the margins with no patch, and then with each cell. Every token is timed at three layers."""
        length = self.base.shape[1]
        cells = [(layer, token) for layer in given.das_layers for token in range(length)]

        def effects() -> list[float]:
            before, *after = run(cells)
            means = [
                (own - before)[self.ends >= token].mean().item() for (_, token), own in zip(cells, after, strict=True)
            ]
            return spread(dict(zip(cells, means, strict=True)), given.depth, length)

        return Work(effects, len(given.das_layers) / given.depth, once=lambda: run([]))
