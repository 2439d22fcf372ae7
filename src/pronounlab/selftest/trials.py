"""A small job of each kind, on random tokens in rows as long as a study's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.activations import sum_activations
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.generation import Written, generate_tokens, scaled_neurons
from pronounlab.engine.interchange import RecordedPairs, evaluate
from pronounlab.engine.messages import Message
from pronounlab.engine.recording import Recording, take_source
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.scoring import score
from pronounlab.engine.sites import read_sites
from pronounlab.engine.subspaces import BoundlessIntervention
from pronounlab.engine.tokens import Query, encode_messages
from pronounlab.engine.tree import PrefixTree
from pronounlab.experiments.costs import Kind, Work
from pronounlab.locations import DATA
from pronounlab.methods.das import TrainSet, train
from pronounlab.methods.defaults import default_das, default_training
from pronounlab.methods.evaluation import open_engine
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.catalogue import read_tiny_texts
from pronounlab.models.memory import PassSize, backward_bytes, forward_bytes, rotation_bytes
from pronounlab.selftest import plain

SHARED, OWN, FROM_SITE = 25, 65, 57  # a row's tokens: those of all rows, its own, and those from its site on
OPTIONS = 3
CHECKED = 2  # rows that are held to plain transformers
NEW_TOKENS = 12


class Trial(NamedTuple):
    work: Work
    planned: float  # bytes beside the weights
    run: Callable[[], Any]
    compare: Callable[[Any], Tensor]  # from what `run` gave to its errors, in nats or as shares of an activation


def draw_queries(rows: int, seed: int, from_site: int = 1) -> list[Query]:
    own = np.random.default_rng(seed).integers(2, 1000, (rows, OWN + OPTIONS)).tolist()
    start = tuple(range(2, 2 + SHARED))
    return [Query(start + tuple(row[:OWN]), tuple(zip(row[OWN:])), SHARED + OWN - from_site) for row in own]


def scoring(model: LoadedModel, tokens: float) -> Trial:
    queries = draw_queries(rows := _rows(tokens / OWN), 0)

    def compare(scores: np.ndarray) -> Tensor:
        return _less(scores[:CHECKED], [plain.option_scores(model, query) for query in queries[:CHECKED]])

    work = Work("scoring", rows * OWN, rows)
    return Trial(work, _forward_bytes(model, work), partial(score, model, queries), compare)


def das(model: LoadedModel, tokens: float, engine: EngineName = "fast") -> Trial:
    """Two epochs, then the trained rotation's scores, and a gradient through the upper blocks."""
    layer = (model.layers - 1) // 2
    above = 1 - (layer + 1) / model.layers
    rows = np.arange(_rows(tokens / (OWN + 4 * FROM_SITE * above)))
    bases, sources = (draw_queries(len(rows), seed, FROM_SITE) for seed in (0, 1))
    settings, schedule = default_das(), default_training(epochs=2, examples_per_step=min(64, len(rows)))

    def run() -> tuple[BoundlessIntervention, np.ndarray, Tensor]:
        opened = open_engine(engine, RecordedPairs(model, bases, sources, [layer]), layer)
        trained = train(opened, [TrainSet(rows, rows % OPTIONS, 0)], settings, schedule)[0].swap
        assert isinstance(trained, BoundlessIntervention)
        ((_, scores),) = opened.run(rows[:1], probe := _with_gradient(trained))
        return trained, evaluate(opened, rows[:CHECKED], trained), _turning(scores[0, 0], probe)

    def compare(result: tuple[BoundlessIntervention, np.ndarray, Tensor]) -> Tensor:
        probe = _with_gradient(result[0])
        with torch.enable_grad():
            scores = [plain.intervened_scores(model, bases[row], sources[row], layer, probe) for row in range(CHECKED)]
            gradient = _turning(scores[0][0], probe)
        return torch.cat([_less(result[1], scores), ((result[2] - gradient).norm() / gradient.norm()).cpu()[None]])

    resumed, steps = 4 * len(rows) + 2 + CHECKED, 2 * math.ceil(len(rows) / schedule.examples_per_step)
    recording = len(rows) * (OWN + (OWN - FROM_SITE) - FROM_SITE * above)
    work = Work("das", recording + resumed * FROM_SITE * above, resumed, 2 * above * steps, steps + 8)
    batch = PassSize.usual(min(schedule.examples_per_step * FROM_SITE, model.tokens_per_batch))
    held = backward_bytes(model.shape, model.network.dtype.itemsize, model.layers - 1 - layer, batch)
    planned = min(held, model.room) + rotation_bytes(model.shape) + _recording_bytes(model, bases, [layer], sources)
    return Trial(work, planned, run, compare)


def patching(model: LoadedModel, tokens: float) -> Trial:
    """At the last token, where the whole vector decides the answer."""
    layers = list(range(0, model.layers, 2))
    bases, sources = (draw_queries(_rows(tokens / (2 * OWN + len(layers) / 2)), seed) for seed in (0, 1))

    def compare(scores: np.ndarray) -> Tensor:
        ends = [plain.intervened_scores(model, bases[0], sources[0], layers[at], take_source) for at in (0, -1)]
        return _less(scores[[0, -1], 0], ends)

    work = Work("patching", len(bases) * (2 * OWN + len(layers) / 2), len(bases) * len(layers))
    planned = _forward_bytes(model, work._replace(reads=len(bases))) + _recording_bytes(model, bases, layers, sources)
    return Trial(work, planned, partial(patch_vector, model, bases, sources, layers), compare)


def heads(model: LoadedModel, tokens: float) -> Trial:
    count = model.layers * model.heads
    bases, sources = (draw_queries(_rows(tokens / (2 * OWN + count / 2)), seed) for seed in (0, 1))
    variants = np.eye(count, dtype=bool).reshape(count, model.layers, model.heads)

    def compare(scores: np.ndarray) -> Tensor:
        chosen = [1, count // 2, count - 1]
        patched = [plain.patched_head_scores(model, bases[0], sources[0], *divmod(at, model.heads)) for at in chosen]
        return _less(scores[chosen, 0], patched)

    work = Work("heads", len(bases) * (2 * OWN + count / 2), len(bases) * count)
    planned = _forward_bytes(model, work) + _recording_bytes(model, bases, [EMBEDDINGS])
    return Trial(work, planned, lambda: replace_sites(model, bases, variants, read_sites(model, sources)), compare)


def sums(model: LoadedModel, tokens: float) -> Trial:
    """The first sentence has a label to itself, so that its sums can be checked."""
    words = np.random.default_rng(0).choice(read_tiny_texts(DATA)[0].split(), (_rows(tokens / 30), 12))
    sentences = [" ".join(row) for row in words]
    encoded = encode_messages(model, list(map(Message, sentences)))

    def compare(summed: dict[str, np.ndarray]) -> Tensor:
        seen = plain.seen_by(model.neuron_projection(model.layers - 1), model, encoded[0], "input").float().cpu()
        expected = seen[[token not in model.tokenizer.all_special_ids for token in encoded[0]]].sum(0)
        return _less(summed["sum"][:1, -1], [expected]).square().mean().sqrt()[None] / expected.std()

    work, labels = Work("sums", len(PrefixTree(encoded))), np.sign(np.arange(len(sentences)))
    return Trial(work, _forward_bytes(model, work), partial(sum_activations, model, sentences, labels), compare)


def generation(model: LoadedModel, tokens: float) -> Trial:
    """With every third neuron masked. Each token must be as likely as the one that plain transformers would write."""
    prompts = [query.context[: SHARED + 25] for query in draw_queries(_rows(tokens / (25 + NEW_TOKENS)), 0)]
    factors = np.sign(np.arange(model.layers * model.neurons) % 3).reshape(model.layers, -1)

    def run() -> list[Written]:
        with scaled_neurons(model, factors):
            return generate_tokens(model, prompts, NEW_TOKENS)

    def compare(written: list[Written]) -> Tensor:
        errors = []
        for prompt, (reply, _) in zip(prompts[:CHECKED], written, strict=False):
            with scaled_neurons(model, factors):
                scores = plain.predict(model, [*prompt, *reply])[len(prompt) - 1 : -1].cpu()
            errors.append(scores.max(-1).values - scores[range(len(reply)), reply])
        return torch.cat(errors)

    work = Work("generation", len(prompts) * (25 + NEW_TOKENS), len(prompts) * NEW_TOKENS, NEW_TOKENS)
    cache = model.nbytes(keys=len(prompts) * (len(prompts[0]) + NEW_TOKENS) * model.layers)
    return Trial(work, _forward_bytes(model, work._replace(reads=0)) + min(2 * cache, model.budget), run, compare)


TRIALS: dict[Kind, Callable[[LoadedModel, float], Trial]] = {
    "scoring": scoring,
    "das": das,
    "patching": patching,
    "heads": heads,
    "sums": sums,
    "generation": generation,
}


def _rows(wanted: float) -> int:
    return max(CHECKED, round(wanted))


def _less(ours: np.ndarray, theirs: Sequence[Tensor]) -> Tensor:
    return (torch.as_tensor(ours) - torch.stack(list(theirs)).detach().cpu()).flatten()


def _with_gradient(trained: BoundlessIntervention) -> BoundlessIntervention:
    return replace(trained, rotation=trained.rotation.detach().requires_grad_())


def _turning(score: Tensor, probe: BoundlessIntervention) -> Tensor:
    """The gradient among orthogonal matrices. Away from those, pyvene's formula is another function than ours."""
    turned = probe.rotation.detach().T @ torch.autograd.grad(score, probe.rotation)[0]
    return turned - turned.T


def _forward_bytes(model: LoadedModel, work: Work) -> float:
    tokens, reads = (min(count, model.tokens_per_batch) for count in (work.tokens, work.reads))
    return forward_bytes(model.shape, model.network.dtype.itemsize, tokens, reads)


def _recording_bytes(model: LoadedModel, *arguments: Any) -> int:
    return min(Recording(model, *arguments).nbytes, model.budget)
