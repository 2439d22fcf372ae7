"""A small job of each kind, on random tokens in rows as long as a study's.

Each function takes the model and the tokens that the trial should cost, and draws as many rows as that allows.
"""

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
from pronounlab.engine.generation import CACHE_COPIES, Written, generate_tokens, scaled_neurons
from pronounlab.engine.interchange import RecordedPairs, evaluate
from pronounlab.engine.messages import Message
from pronounlab.engine.recording import Recording, take_source
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.scoring import score
from pronounlab.engine.sites import read_sites
from pronounlab.engine.subspaces import BoundlessIntervention
from pronounlab.engine.tokens import Query, encode_messages
from pronounlab.engine.tree import PrefixTree
from pronounlab.experiments.costs import Kind, Pass, Work
from pronounlab.experiments.work import HALFWAY, PREPARING_FACTORISATIONS
from pronounlab.locations import DATA
from pronounlab.methods.das import TrainSet, train
from pronounlab.methods.evaluation import open_engine
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.settings import EngineName, default_das, default_training
from pronounlab.models.adapter import LoadedModel
from pronounlab.models.catalogue import read_tiny_texts
from pronounlab.models.memory import PassSize, backward_bytes, forward_bytes, rotation_bytes
from pronounlab.selftest import plain

# The tokens of a row.
SHARED = 25  # that all rows begin with
UNSHARED = 65  # that follow
FROM_SITE = 57  # of those, from the site of DAS on
UNSHARED_IN_PROMPT = 25  # in place of UNSHARED, where the row is continued
NEW_TOKENS = 12  # by which it is continued

FIRST_TOKEN = 2  # lower ids may be special
TOKEN_LIMIT = 1000  # every vocabulary has the ids below this
OPTIONS = 3
CHECKED = 2  # rows that are held to plain transformers
EPOCHS = 2
EXAMPLES_PER_STEP = 64
SENTENCE_WORDS = 12
SENTENCE_TOKENS = 30  # that so many words take


class Trial(NamedTuple):
    """A job that is ready to run, with its check."""

    work: Work
    planned: float  # bytes beside the weights
    run: Callable[[], Any]
    compare: Callable[[Any], Tensor]  # from what `run` gave to its errors, in nats or relative to an activation


class DasResult(NamedTuple):
    trained: BoundlessIntervention
    scores: np.ndarray  # [CHECKED, OPTIONS]
    gradient: Tensor  # [width, width], of the first row's first score


def draw_queries(rows: int, seed: int, from_site: int = 1) -> list[Query]:
    """Draw rows of random tokens, each with options of one token, and with `from_site` tokens from its site on."""
    drawn = np.random.default_rng(seed).integers(FIRST_TOKEN, TOKEN_LIMIT, (rows, UNSHARED + OPTIONS)).tolist()
    start = tuple(range(FIRST_TOKEN, FIRST_TOKEN + SHARED))
    site = SHARED + UNSHARED - from_site
    queries = []
    for tokens in drawn:
        options = tuple((token,) for token in tokens[UNSHARED:])
        queries.append(Query(start + tuple(tokens[:UNSHARED]), options, site))
    return queries


def scoring(model: LoadedModel, tokens: float) -> Trial:
    """Score each row's options."""
    queries = draw_queries(_count_rows(tokens / UNSHARED), seed=0)

    def compare(scores: np.ndarray) -> Tensor:
        expected = [plain.option_scores(model, query) for query in queries[:CHECKED]]
        return _differences(scores[:CHECKED], expected)

    work = Work("scoring", [Pass(len(queries), UNSHARED)])
    return Trial(work, _forward_bytes(model, work.tokens, work.reads), partial(score, model, queries), compare)


def das(model: LoadedModel, tokens: float, engine: EngineName = "fast") -> Trial:
    """Train a rotation at the middle layer, and then check its scores and a gradient through the upper blocks."""
    layer = (model.layers - 1) // 2
    above = 1 - (layer + 1) / model.layers
    count = _count_rows(tokens / (UNSHARED + 2 * EPOCHS * FROM_SITE * above))
    rows = np.arange(count)
    bases = draw_queries(count, seed=0, from_site=FROM_SITE)
    sources = draw_queries(count, seed=1, from_site=FROM_SITE)
    settings = default_das()
    schedule = default_training(epochs=EPOCHS, examples_per_step=min(EXAMPLES_PER_STEP, count))

    def run() -> DasResult:
        opened = open_engine(engine, RecordedPairs(model, bases, sources, [layer]), layer)
        (learnt,) = train(opened, [TrainSet(rows, rows % OPTIONS, 0)], settings, schedule)
        trained = learnt.swap
        assert isinstance(trained, BoundlessIntervention)
        probe = _with_gradient(trained)
        ((_, probed),) = opened.run(rows[:1], probe)
        return DasResult(trained, evaluate(opened, rows[:CHECKED], trained), _turning(probed[0, 0], probe))

    def compare(result: DasResult) -> Tensor:
        probe = _with_gradient(result.trained)
        with torch.enable_grad():
            scores = [plain.intervened_scores(model, bases[row], sources[row], layer, probe) for row in range(CHECKED)]
            gradient = _turning(scores[0][0], probe)
        gradient_error = (result.gradient - gradient).norm() / gradient.norm()
        return torch.cat([_differences(result.scores, scores), gradient_error.cpu()[None]])

    steps = EPOCHS * math.ceil(count / schedule.examples_per_step)
    passes = [
        Pass(2 * count, UNSHARED - FROM_SITE, reads=0),  # the bases and the sources, up to their sites
        Pass(count, FROM_SITE, 1 - above, reads=0),
        Pass(count, FROM_SITE, above, times=EPOCHS, backward=True, steps=steps),
        Pass(1, FROM_SITE, above, backward=True),
        Pass(CHECKED, FROM_SITE, above),
    ]
    work = Work("das", passes, factorisations=steps + PREPARING_FACTORISATIONS)

    batch = PassSize.usual(min(schedule.examples_per_step * FROM_SITE, model.tokens_per_batch))
    for_gradient = backward_bytes(model.shape, model.network.dtype.itemsize, model.layers - 1 - layer, batch)
    for_recording = _recording_bytes(model, bases, [layer], sources)
    planned = min(for_gradient, model.room) + rotation_bytes(model.shape) + for_recording
    return Trial(work, planned, run, compare)


def patching(model: LoadedModel, tokens: float) -> Trial:
    """Patch the whole vector at every second layer, at the last token, where it decides the answer."""
    layers = list(range(0, model.layers, 2))
    count = _count_rows(tokens / (2 * UNSHARED + HALFWAY * len(layers)))
    bases = draw_queries(count, seed=0)
    sources = draw_queries(count, seed=1)

    def compare(scores: np.ndarray) -> Tensor:
        ends = [0, -1]
        expected = [plain.intervened_scores(model, bases[0], sources[0], layers[end], take_source) for end in ends]
        return _differences(scores[ends, 0], expected)

    work = Work("patching", [Pass(2 * count, UNSHARED, reads=0), Pass(count, depth=HALFWAY, times=len(layers))])
    planned = _forward_bytes(model, work.tokens, reads=count) + _recording_bytes(model, bases, layers, sources)
    return Trial(work, planned, partial(patch_vector, model, bases, sources, layers), compare)


def heads(model: LoadedModel, tokens: float) -> Trial:
    """Patch each head in turn, at the last token."""
    all_heads = model.layers * model.heads
    count = _count_rows(tokens / (2 * UNSHARED + HALFWAY * all_heads))
    bases = draw_queries(count, seed=0)
    sources = draw_queries(count, seed=1)
    variants = np.eye(all_heads, dtype=bool).reshape(all_heads, model.layers, model.heads)

    def run() -> np.ndarray:
        return replace_sites(model, bases, variants, read_sites(model, sources))

    def compare(scores: np.ndarray) -> Tensor:
        checked = [1, all_heads // 2, all_heads - 1]
        expected = []
        for number in checked:
            layer, head = divmod(number, model.heads)
            expected.append(plain.patched_head_scores(model, bases[0], sources[0], layer, head))
        return _differences(scores[checked, 0], expected)

    work = Work("heads", [Pass(2 * count, UNSHARED, reads=0), Pass(count, depth=HALFWAY, times=all_heads)])
    planned = _forward_bytes(model, work.tokens, work.reads) + _recording_bytes(model, bases, [EMBEDDINGS])
    return Trial(work, planned, run, compare)


def sums(model: LoadedModel, tokens: float) -> Trial:
    """Sum the neurons' activations by label. The first sentence has a label to itself, so that it can be checked."""
    count = _count_rows(tokens / SENTENCE_TOKENS)
    vocabulary = read_tiny_texts(DATA)[0].split()
    words = np.random.default_rng(0).choice(vocabulary, (count, SENTENCE_WORDS))
    sentences = [" ".join(row) for row in words]
    labels = np.sign(np.arange(count))
    encoded = encode_messages(model, list(map(Message, sentences)))

    def compare(summed: dict[str, np.ndarray]) -> Tensor:
        last_projection = model.neuron_projection(model.layers - 1)
        activations = plain.seen_by(last_projection, model, encoded[0], "input").float().cpu()
        is_text = [token not in model.tokenizer.all_special_ids for token in encoded[0]]
        expected = activations[is_text].sum(0)
        root_mean_square = _differences(summed["sum"][:1, -1], [expected]).square().mean().sqrt()
        return root_mean_square[None] / expected.std()

    work = Work("sums", [Pass(rows=1, tokens=len(PrefixTree(encoded)), reads=0)])
    planned = _forward_bytes(model, work.tokens, reads=0)
    return Trial(work, planned, partial(sum_activations, model, sentences, labels), compare)


def generation(model: LoadedModel, tokens: float) -> Trial:
    """Generate with every third neuron masked. Each token must be as likely as plain transformers' choice."""
    count = _count_rows(tokens / (UNSHARED_IN_PROMPT + NEW_TOKENS))
    prompt_tokens = SHARED + UNSHARED_IN_PROMPT
    prompts = [query.context[:prompt_tokens] for query in draw_queries(count, seed=0)]
    factors = np.sign(np.arange(model.layers * model.neurons) % 3).reshape(model.layers, -1)

    def run() -> list[Written]:
        with scaled_neurons(model, factors):
            return generate_tokens(model, prompts, NEW_TOKENS)

    def compare(written: list[Written]) -> Tensor:
        errors = []
        for prompt, (reply, _) in zip(prompts[:CHECKED], written, strict=False):
            with scaled_neurons(model, factors):
                scores = plain.predict(model, [*prompt, *reply])
            reply_scores = scores[len(prompt) - 1 : -1].cpu()
            errors.append(reply_scores.max(-1).values - reply_scores[range(len(reply)), reply])
        return torch.cat(errors)

    decoding = Pass(count, NEW_TOKENS, reads=NEW_TOKENS, steps=NEW_TOKENS)
    work = Work("generation", [Pass(count, UNSHARED_IN_PROMPT, reads=0), decoding])
    cache = model.nbytes(keys=count * (prompt_tokens + NEW_TOKENS) * model.layers)
    planned = _forward_bytes(model, work.tokens, reads=0) + min(CACHE_COPIES * cache, model.budget)
    return Trial(work, planned, run, compare)


TRIALS: dict[Kind, Callable[[LoadedModel, float], Trial]] = {
    "scoring": scoring,
    "das": das,
    "patching": patching,
    "heads": heads,
    "sums": sums,
    "generation": generation,
}


def _count_rows(affordable: float) -> int:
    return max(CHECKED, round(affordable))


def _differences(computed: np.ndarray, expected: Sequence[Tensor]) -> Tensor:
    stacked = torch.stack(list(expected)).detach().cpu()
    return (torch.as_tensor(computed) - stacked).flatten()


def _with_gradient(trained: BoundlessIntervention) -> BoundlessIntervention:
    return replace(trained, rotation=trained.rotation.detach().requires_grad_())


def _turning(log_probability: Tensor, probe: BoundlessIntervention) -> Tensor:
    """Return the gradient among orthogonal matrices, R^T G - G^T R, where G is that of the probe's rotation R.

    Away from orthogonal matrices, pyvene's formula is another function than ours.
    """
    (gradient,) = torch.autograd.grad(log_probability, probe.rotation)
    turned = probe.rotation.detach().T @ gradient
    return turned - turned.T


def _forward_bytes(model: LoadedModel, tokens: float, reads: float) -> float:
    """Return what the largest pass holds, of a job with so many tokens and rows of logits in all."""
    most = model.tokens_per_batch
    return forward_bytes(model.shape, model.network.dtype.itemsize, min(tokens, most), min(reads, most))


def _recording_bytes(
    model: LoadedModel, bases: Sequence[Query], layers: Sequence[int], sources: Sequence[Query] = ()
) -> int:
    return min(Recording(model, bases, layers, sources).nbytes, model.budget)
