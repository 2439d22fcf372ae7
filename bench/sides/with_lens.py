"""transformer-lens: one run with hooks over all rows for each edit.

Its `start_at_layer` would save nothing: the bridge still runs the blocks below, and discards their output.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from bench.batches import Batch, MapBatch, Plain, encode, load_tokenizer, sampled_heads, spread
from bench.side import Work
from bench.workloads import DEVICE, PRECISION, Given
from pronounlab.tasks.pronouns.sets import PAPER


class Lens(NamedTuple):
    plain: Plain
    bridge: Any

    def run(self, batch: Batch, hooks: list[tuple[str, Any]]) -> Tensor:
        inputs = {name: tensor for name, tensor in batch.inputs.items() if name != "input_ids"}
        logits = self.bridge.run_with_hooks(batch.inputs["input_ids"], fwd_hooks=hooks, **inputs, logits_to_keep=1)
        return batch.scores(logits)

    def record(self, batch: Batch, names: list[str]) -> dict[str, Tensor]:
        """At the last token."""
        kept: dict[str, Tensor] = {}
        self.run(batch, [(name, lambda x, hook, name=name: kept.update({name: x[:, -1].clone()})) for name in names])
        return kept


def load(given: Given) -> Lens:
    bridge = TransformerBridge.boot_transformers(str(given.folder), device=DEVICE, dtype=getattr(torch, PRECISION))
    return Lens(Plain(bridge.original_model, load_tokenizer(given)), bridge.requires_grad_(False))


def replace(place: tuple[Any, ...], values: Tensor, x: Tensor, hook: Any) -> Tensor:
    x[:, -1][place] = values[place]
    return x


def heads(lens: Lens, given: Given) -> Work:
    rows, count = given.head_instances(), lens.bridge.cfg.n_heads
    scored, names = [PAPER.index(g) for g in rows.g], [f"blocks.{layer}.attn.hook_z" for layer in range(given.depth)]

    @torch.no_grad()
    def run(chosen: list[tuple[int, int]]) -> list[float]:
        outputs, corrupt = lens.record(encode(lens.plain, rows, "near"), names), encode(lens.plain, rows, "far")
        before, changes = lens.run(corrupt, []), {}
        for layer, head in chosen:
            after = lens.run(corrupt, [(names[layer], partial(replace, (slice(None), head), outputs[names[layer]]))])
            changes[layer, head] = (after - before)[range(len(rows)), scored].mean().item()
        return spread(changes, given.depth, count)

    chosen = sampled_heads(given, count)
    return Work(lambda: run(chosen), len(chosen) / (given.depth * count), once=lambda: run([]))


def patching(lens: Lens, given: Given) -> Work:
    pairs, names = given.pairs("patching"), [f"blocks.{layer}.hook_resid_post" for layer in range(0, given.depth, 2)]

    @torch.no_grad()
    def run() -> list[list[list[float]]]:
        vectors, base = lens.record(encode(lens.plain, pairs, "source"), names), encode(lens.plain, pairs, "base")
        return [lens.run(base, [(name, partial(replace, (...,), vectors[name]))]).tolist() for name in names]

    return Work(run)


def token_map(lens: Lens, given: Given) -> Work:
    batch, names = MapBatch.of(lens.plain, given), [f"blocks.{layer}.hook_resid_post" for layer in range(given.depth)]
    kept: dict[str, Tensor] = {}

    def put(name: str, token: int, x: Tensor, hook: Any) -> Tensor:
        x[:, token] = kept[name][:, token]
        return x

    @torch.no_grad()
    def run(cells: list[tuple[int, int]]) -> list[Tensor]:
        hooks = [(name, lambda x, hook, name=name: kept.update({name: x.clone()})) for name in names]
        lens.bridge.run_with_hooks(batch.source, fwd_hooks=hooks, logits_to_keep=1)
        edits = [[], *([(names[layer], partial(put, names[layer], token))] for layer, token in cells)]
        return [batch.margins(lens.bridge.run_with_hooks(batch.base, fwd_hooks=own, **batch.options)) for own in edits]

    return batch.work(given, run)
