"""nnsight: one trace over all rows for each edit."""

import nnsight
import torch

from bench.batches import MapBatch, Plain, encode, sampled_heads, spread
from bench.batches import load_plain as load
from bench.side import Work
from bench.workloads import Given
from pronounlab.tasks.pronouns.sets import PAPER

__all__ = ["heads", "load", "patching", "token_map"]

LAST = {"logits_to_keep": 1, "use_cache": False}


def heads(plain: Plain, given: Given) -> Work:
    rows, model, count = (
        given.head_instances(),
        nnsight.NNsight(plain.network),
        plain.network.config.num_attention_heads,
    )
    scored, size = [PAPER.index(g) for g in rows.g], plain.network.config.hidden_size // count

    @torch.no_grad()
    def run(chosen: list[tuple[int, int]]) -> list[float]:
        clean, corrupt, changes = encode(plain, rows, "near"), encode(plain, rows, "far"), {}
        with model.trace(**clean.inputs, **LAST):
            outputs = nnsight.save([layer.self_attn.o_proj.input[:, -1].clone() for layer in model.model.layers])
        before = corrupt.scores(plain.network(**corrupt.inputs, **LAST).logits)
        for layer, head in chosen:
            own = slice(head * size, (head + 1) * size)
            with model.trace(**corrupt.inputs, **LAST):
                model.model.layers[layer].self_attn.o_proj.input[:, -1, own] = outputs[layer][:, own]
                logits = model.lm_head.output.save()
            changes[layer, head] = (corrupt.scores(logits) - before)[range(len(rows)), scored].mean().item()
        return spread(changes, given.depth, count)

    chosen = sampled_heads(given, count)
    return Work(lambda: run(chosen), len(chosen) / (given.depth * count), once=lambda: run([]))


def patching(plain: Plain, given: Given) -> Work:
    pairs, model, layers = given.pairs("patching"), nnsight.NNsight(plain.network), range(0, given.depth, 2)

    @torch.no_grad()
    def run() -> list[list[list[float]]]:
        base, source, scores = encode(plain, pairs, "base"), encode(plain, pairs, "source"), []
        with model.trace(**source.inputs, **LAST):
            vectors = nnsight.save({layer: model.model.layers[layer].output[:, -1].clone() for layer in layers})
        for layer in layers:
            with model.trace(**base.inputs, **LAST):
                model.model.layers[layer].output[:, -1] = vectors[layer]
                logits = model.lm_head.output.save()
            scores.append(base.scores(logits).tolist())
        return scores

    return Work(run)


def token_map(plain: Plain, given: Given) -> Work:
    batch, model = MapBatch.of(plain, given), nnsight.NNsight(plain.network)

    @torch.no_grad()
    def run(cells: list[tuple[int, int]]) -> list[torch.Tensor]:
        with model.trace(batch.source, **LAST):
            vectors = nnsight.save([layer.output.clone() for layer in model.model.layers])
        margins = [batch.margins(plain.network(batch.base, **batch.options).logits)]
        for layer, token in cells:
            with model.trace(batch.base, **batch.options):
                model.model.layers[layer].output[:, token] = vectors[layer][:, token]
                logits = model.lm_head.output.save()
            margins.append(batch.margins(logits))
        return margins

    return batch.work(given, run)
