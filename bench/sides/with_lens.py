"""The patching workloads in transformer-lens: one run with hooks over all rows for each edit.

Its `start_at_layer` would save nothing: the bridge still runs the blocks below, and discards their output.
It passes every hook a keyword argument `hook`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from bench.batches import Batch, Cell, MapBatch, PlainModel, encode, encode_task, load_tokenizer, prepare_heads
from bench.side import Prepared
from bench.workloads import DEVICE, PRECISION, Inputs
from pronounlab.tasks.pronouns.sets import PAPER

#: The name of a hook point, and the function to call there.
Hook = tuple[str, Callable[..., Tensor | None]]


class Lens(NamedTuple):
    plain: PlainModel
    bridge: Any

    def run(self, batch: Batch, hooks: list[Hook]) -> Tensor:
        """Return the options' log-probabilities under the hooks."""
        keywords = {name: tensor for name, tensor in batch.inputs.items() if name != "input_ids"}
        logits = self.bridge.run_with_hooks(batch.inputs["input_ids"], fwd_hooks=hooks, **keywords, logits_to_keep=1)
        return batch.scores(logits)

    def record(self, batch: Batch, names: list[str]) -> dict[str, Tensor]:
        """Return the last token's activations at each of these hook points."""
        kept: dict[str, Tensor] = {}

        def keep(name: str, activations: Tensor, hook: Any) -> None:
            kept[name] = activations[:, -1].clone()

        self.run(batch, [(name, partial(keep, name)) for name in names])
        return kept


def load(inputs: Inputs) -> Lens:
    bridge = TransformerBridge.boot_transformers(str(inputs.folder), device=DEVICE, dtype=getattr(torch, PRECISION))
    return Lens(PlainModel(bridge.original_model, load_tokenizer(inputs)), bridge.requires_grad_(False))


def replace_head(head: int, recorded: Tensor, activations: Tensor, hook: Any) -> Tensor:
    activations[:, -1, head] = recorded[:, head]
    return activations


def replace_vector(recorded: Tensor, activations: Tensor, hook: Any) -> Tensor:
    activations[:, -1] = recorded
    return activations


def heads(lens: Lens, inputs: Inputs) -> Prepared:
    rows = inputs.head_instances()
    scored = [PAPER.index(pronoun) for pronoun in rows.g]
    names = [f"blocks.{layer}.attn.hook_z" for layer in range(inputs.layers)]

    @torch.no_grad()
    def patch(chosen: list[Cell]) -> dict[Cell, float]:
        clean_outputs = lens.record(encode(lens.plain, rows, "near"), names)
        corrupt = encode(lens.plain, rows, "far")
        before = lens.run(corrupt, [])
        changes = {}
        for layer, head in chosen:
            name = names[layer]
            after = lens.run(corrupt, [(name, partial(replace_head, head, clean_outputs[name]))])
            changes[layer, head] = (after - before)[range(len(rows)), scored].mean().item()
        return changes

    return prepare_heads(inputs.layers, lens.bridge.cfg.n_heads, patch)


class Received(Exception):
    """Stops a run once the receiver's input is known."""


def paths(lens: Lens, inputs: Inputs) -> Prepared:
    """Take two runs for each sender. The first holds the other heads, and stops at the receiver."""
    pairs = inputs.task_pairs("paths").frame
    receiver_layer, receiver_head = inputs.receiver
    names = [f"blocks.{layer}.attn.hook_z" for layer in range(receiver_layer)]
    receiver = f"blocks.{receiver_layer}.attn.hook_q"
    received: list[Tensor] = []

    def keep_and_stop(activations: Tensor, hook: Any) -> None:
        received.append(activations[:, -1].clone())
        raise Received

    @torch.no_grad()
    def patch(chosen: list[Cell]) -> dict[Cell, float]:
        base = encode_task(lens.plain, pairs, "base")
        sent = lens.record(encode_task(lens.plain, pairs, "source"), names)
        held = lens.record(base, names)
        before = lens.run(base, [])
        effects = {}
        for layer, head in chosen:
            sending = (names[layer], partial(replace_head, head, sent[names[layer]]))
            holding = [(name, partial(replace_vector, held[name])) for name in names[layer + 1 :]]
            with suppress(Received):
                lens.run(base, [sending, *holding, (receiver, keep_and_stop)])
            after = lens.run(base, [(receiver, partial(replace_head, receiver_head, received.pop()))])
            effects[layer, head] = (after - before).diff().mean().item()
        return effects

    return prepare_heads(receiver_layer, lens.bridge.cfg.n_heads, patch)


def patching(lens: Lens, inputs: Inputs) -> Prepared:
    pairs = inputs.pairs("patching")
    names = [f"blocks.{layer}.hook_resid_post" for layer in inputs.even_layers]

    @torch.no_grad()
    def run() -> list[list[list[float]]]:
        vectors = lens.record(encode(lens.plain, pairs, "source"), names)
        base = encode(lens.plain, pairs, "base")
        return [lens.run(base, [(name, partial(replace_vector, vectors[name]))]).tolist() for name in names]

    return Prepared(run)


def token_map(lens: Lens, inputs: Inputs) -> Prepared:
    batch = MapBatch.of(lens.plain, inputs)
    names = [f"blocks.{layer}.hook_resid_post" for layer in range(inputs.layers)]
    kept: dict[str, Tensor] = {}

    def keep(name: str, activations: Tensor, hook: Any) -> None:
        kept[name] = activations.clone()

    def replace_token(name: str, token: int, activations: Tensor, hook: Any) -> Tensor:
        activations[:, token] = kept[name][:, token]
        return activations

    def margins_under(hooks: list[Hook]) -> Tensor:
        return batch.margins(lens.bridge.run_with_hooks(batch.base, fwd_hooks=hooks, **batch.keywords))

    @torch.no_grad()
    def patch(cells: list[Cell]) -> list[Tensor]:
        keeping = [(name, partial(keep, name)) for name in names]
        lens.bridge.run_with_hooks(batch.source, fwd_hooks=keeping, logits_to_keep=1)
        margins = [margins_under([])]
        for layer, token in cells:
            name = names[layer]
            margins.append(margins_under([(name, partial(replace_token, name, token))]))
        return margins

    return batch.prepare(inputs, patch)
