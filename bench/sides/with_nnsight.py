"""The patching workloads in nnsight: one trace over all rows for each edit."""

import nnsight
import torch

from bench.batches import Cell, MapBatch, PlainModel, encode, encode_task, prepare_heads
from bench.batches import load_plain as load
from bench.side import Prepared
from bench.workloads import Inputs
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["heads", "load", "patching", "paths", "token_map"]

LAST_LOGITS = {"logits_to_keep": 1, "use_cache": False}


def heads(plain: PlainModel, inputs: Inputs) -> Prepared:
    rows = inputs.head_instances()
    scored = [PAPER.index(pronoun) for pronoun in rows.g]
    model = nnsight.NNsight(plain.network)
    config = plain.network.config
    head_size = config.hidden_size // config.num_attention_heads

    @torch.no_grad()
    def patch(chosen: list[Cell]) -> dict[Cell, float]:
        clean = encode(plain, rows, "near")
        corrupt = encode(plain, rows, "far")
        with model.trace(**clean.inputs, **LAST_LOGITS):
            outputs = nnsight.save([layer.self_attn.o_proj.input[:, -1].clone() for layer in model.model.layers])
        before = corrupt.scores(plain.network(**corrupt.inputs, **LAST_LOGITS).logits)
        changes = {}
        for layer, head in chosen:
            columns = slice(head * head_size, (head + 1) * head_size)
            with model.trace(**corrupt.inputs, **LAST_LOGITS):
                model.model.layers[layer].self_attn.o_proj.input[:, -1, columns] = outputs[layer][:, columns]
                logits = model.lm_head.output.save()
            changes[layer, head] = (corrupt.scores(logits) - before)[range(len(rows)), scored].mean().item()
        return changes

    return prepare_heads(inputs.layers, config.num_attention_heads, patch)


def paths(plain: PlainModel, inputs: Inputs) -> Prepared:
    """Take two traces for each sender. The first holds the other heads, and stops at the receiver."""
    pairs = inputs.task_pairs("paths").frame
    model = nnsight.NNsight(plain.network)
    heads = plain.network.config.num_attention_heads
    head_size = plain.network.config.hidden_size // heads
    receiver_layer, receiver_head = inputs.receiver
    projections = [layer.self_attn.o_proj for layer in model.model.layers][:receiver_layer]
    queries = model.model.layers[receiver_layer].self_attn.q_proj
    receiver_columns = slice(receiver_head * head_size, (receiver_head + 1) * head_size)

    @torch.no_grad()
    def patch(chosen: list[Cell]) -> dict[Cell, float]:
        base = encode_task(plain, pairs, "base")
        source = encode_task(plain, pairs, "source")
        with model.trace(**source.inputs, **LAST_LOGITS):
            sent = nnsight.save([projection.input[:, -1].clone() for projection in projections])
        with model.trace(**base.inputs, **LAST_LOGITS):
            held = nnsight.save([projection.input[:, -1].clone() for projection in projections])
            unpatched = model.lm_head.output.save()
        before = base.scores(unpatched)

        effects = {}
        for layer, head in chosen:
            columns = slice(head * head_size, (head + 1) * head_size)
            with model.trace(**base.inputs, **LAST_LOGITS) as tracer:
                projections[layer].input[:, -1, columns] = sent[layer][:, columns]
                for above in range(layer + 1, receiver_layer):
                    projections[above].input[:, -1] = held[above]
                received = queries.output[:, -1, receiver_columns].clone().save()
                tracer.stop()
            with model.trace(**base.inputs, **LAST_LOGITS):
                queries.output[:, -1, receiver_columns] = received
                logits = model.lm_head.output.save()
            effects[layer, head] = (base.scores(logits) - before).diff().mean().item()
        return effects

    return prepare_heads(receiver_layer, heads, patch)


def patching(plain: PlainModel, inputs: Inputs) -> Prepared:
    pairs = inputs.pairs("patching")
    model = nnsight.NNsight(plain.network)
    layers = inputs.even_layers

    @torch.no_grad()
    def run() -> list[list[list[float]]]:
        base = encode(plain, pairs, "base")
        source = encode(plain, pairs, "source")
        with model.trace(**source.inputs, **LAST_LOGITS):
            vectors = nnsight.save({layer: model.model.layers[layer].output[:, -1].clone() for layer in layers})
        scores = []
        for layer in layers:
            with model.trace(**base.inputs, **LAST_LOGITS):
                model.model.layers[layer].output[:, -1] = vectors[layer]
                logits = model.lm_head.output.save()
            scores.append(base.scores(logits).tolist())
        return scores

    return Prepared(run)


def token_map(plain: PlainModel, inputs: Inputs) -> Prepared:
    batch = MapBatch.of(plain, inputs)
    model = nnsight.NNsight(plain.network)

    @torch.no_grad()
    def patch(cells: list[Cell]) -> list[torch.Tensor]:
        with model.trace(batch.source, **LAST_LOGITS):
            vectors = nnsight.save([layer.output.clone() for layer in model.model.layers])
        margins = [batch.margins(plain.network(batch.base, **batch.keywords).logits)]
        for layer, token in cells:
            with model.trace(batch.base, **batch.keywords):
                model.model.layers[layer].output[:, token] = vectors[layer][:, token]
                logits = model.lm_head.output.save()
            margins.append(batch.margins(logits))
        return margins

    return batch.prepare(inputs, patch)
