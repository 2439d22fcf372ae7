"""Streaming sums of the neurons' activations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pronounlab.engine.devices import send, take
from pronounlab.engine.forward import hooked
from pronounlab.engine.memory import halving
from pronounlab.engine.messages import Message
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.scoring import finite
from pronounlab.engine.tokens import encode_messages
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

SENTENCES_PER_TREE = 2048


class Sums:
    """Weighted sums over tokens. Only a single batch is ever summed in float32."""

    def __init__(self) -> None:
        self.totals: dict[str, dict[int, Tensor]] = defaultdict(dict)

    def add_neurons(self, layer: int, weights: Tensor, activations: Tensor) -> None:
        """`weights` is [labels, tokens], and `activations` [1, tokens, neurons]."""
        x = activations[0].float()
        self.add(layer, weights, sum=x, squares=x.square(), positive=x > 0)

    def add_gates(self, layer: int, neurons: int, weights: Tensor, gates: Tensor) -> None:
        """A fused projection has the gates first."""
        self.add(layer, weights, gate_positive=gates[0, :, :neurons] > 0)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.stack([x.cpu().numpy() for x in sums.values()], axis=1) for name, sums in self.totals.items()}

    def add(self, layer: int, weights: Tensor, **terms: Tensor) -> None:
        for name, x in terms.items():
            self.totals[name][layer] = (weights.to(x.device) @ x.float()).double() + self.totals[name].get(layer, 0)


class Design(NamedTuple):
    """For statistics over sentences, and not over tokens."""

    blocks: np.ndarray  # [sentences]: the part of the corpus that each is in, which its versions share
    versions: np.ndarray  # [groups, labels]: the sentences that differ in their label alone


class SentenceSums:
    """Sums of the sentences' mean activations, by label and block. A single tree's means are held at a time."""

    def __init__(self, labels: np.ndarray, design: Design) -> None:
        self.labels, self.design, self.totals = labels, design, Sums()
        self.shape = labels.max() + 1, design.blocks.max() + 1
        self.means: dict[int, Tensor] = {}

    def add_tokens(self, layer: int, size: int, places: Tensor, weights: Tensor, activations: Tensor) -> None:
        """`weights` is [sentences, tokens], for the sentences at `places` among the tree's `size`."""
        x = activations[0].float()
        if layer not in self.means:
            self.means[layer] = x.new_zeros(size, x.shape[1])
        self.means[layer].index_add_(0, places.to(x.device), weights.to(x.device) @ x)

    def finish_tree(self, rows: np.ndarray) -> None:
        """A contrast is a version's mean less that of its other versions."""
        (labels, blocks), order = self.shape, rows.argsort()
        versions = self.design.versions[np.isin(self.design.versions[:, 0], rows)].ravel()
        places = order[rows[order].searchsorted(versions)]
        cells = np.eye(labels * blocks, dtype=np.float32)[:, self.labels[rows] * blocks + self.design.blocks[rows]]
        for layer, x in self.means.items():
            self.totals.add(layer, send(cells, x.device), sentence_sum=x, sentence_squares=x.square())
            own = take(x, 0, places).view(-1, labels, x.shape[1])
            contrasts = ((own - own.mean(dim=1, keepdim=True)) * labels / (labels - 1)).flatten(0, 1)
            weights = send(cells[:, places], x.device)
            self.totals.add(layer, weights, contrast_sum=contrasts, contrast_squares=contrasts.square())
        self.means = {}

    def arrays(self) -> dict[str, np.ndarray]:
        counts = {"sentence_count": np.zeros(self.shape), "contrast_count": np.zeros(self.shape)}
        for count, rows in zip(
            counts.values(), (np.arange(len(self.labels)), self.design.versions.ravel()), strict=True
        ):
            np.add.at(count, (self.labels[rows], self.design.blocks[rows]), 1)
        return counts | {name: x.reshape(*self.shape, *x.shape[1:]) for name, x in self.totals.arrays().items()}


@halving
def sum_activations(
    model: LoadedModel,
    sentences: Sequence[str],
    labels: np.ndarray,
    design: Design | None = None,
    padding: int | None = None,
) -> dict[str, np.ndarray]:
    """Per label (0, 1, ...), over the tokens of each sentence read alone, without special tokens.

    `count` is [labels]; `sum`, `squares`, `positive` and `gate_positive` are [labels, layers, neurons]. With a design,
    `sentence_` and `contrast_` have a `count`, a `sum` and `squares` too, each with an axis for the blocks.
    With `padding`, the sums over tokens also count the special tokens, and those that pad a sentence to that length.
    """
    count, sums, layers = np.zeros(labels.max() + 1), Sums(), range(model.layers)
    by_sentence = design and SentenceSums(labels, design)
    size = min(SENTENCES_PER_TREE, model.budget // (4 * model.layers * model.neurons)) if design else SENTENCES_PER_TREE
    for rows in track(_deal_trees(sentences, design.versions if design else [], max(size, 1)), "sentences"):
        sequences = encode_messages(model, [Message(sentences[row]) for row in rows])
        sequences = [_pad(model, tokens, padding) for tokens in sequences] if padding else sequences
        tree = PrefixTree(sequences)
        # A node counts once for every sentence that passes through it.
        nodes, owners = Ragged.of([tree.paths[sequence] for sequence in sequences]).take(np.arange(len(rows)))
        words, uses = (
            ~np.isin(tree.tokens[nodes], model.tokenizer.all_special_ids),
            np.zeros((len(count), len(tree)), np.float32),
        )
        np.add.at(uses, (labels[rows[owners]], nodes), words | bool(padding))
        nodes, owners, lengths = nodes[words], owners[words], np.bincount(owners[words])
        count += uses.sum(axis=1, dtype=float)
        passes = TreeForward(model, tree)
        for batch in passes.batches("statistics"):
            weights, means = send(uses[:, batch], model.device), {}
            if by_sentence:
                here = (batch[0] <= nodes) & (nodes <= batch[-1])
                places, at = np.unique(owners[here], return_inverse=True)
                shares = np.zeros((len(places), len(batch)), np.float32)
                shares[at, nodes[here] - batch[0]] = 1 / lengths[owners[here]]
                own = len(rows), send(places, model.device), send(shares, model.device)
                means = {model.neuron_projection(at): partial(by_sentence.add_tokens, at, *own) for at in layers}
            neurons = {model.neuron_projection(at): partial(sums.add_neurons, at, weights) for at in layers}
            gates = {model.gate(at): partial(sums.add_gates, at, model.neurons, weights) for at in layers}
            with hooked(neurons, gates), hooked(means):
                passes.run(batch)
        if by_sentence:
            by_sentence.finish_tree(rows)
    arrays = sums.arrays() | (by_sentence.arrays() if by_sentence else {})
    return {"count": count} | {name: finite(model, x) for name, x in arrays.items()}


def _pad(model: LoadedModel, tokens: Tokens, length: int) -> Tokens:
    """On the tokenizer's own side. As in the released script, the model attends to the padding too."""
    if length > model.context:
        raise InputError(f"config: neurons.padding: {model.name} reads at most {model.context} tokens. Lower it.")
    tokenizer = model.tokenizer
    padding = (tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id,) * (
        length - len(tokens)
    )
    return padding + tokens if tokenizer.padding_side == "left" else tokens + padding


def _deal_trees(sentences: Sequence[str], versions: Iterable[np.ndarray], size: int) -> list[np.ndarray]:
    """In sorted order, sentences that begin alike fall into one tree. A sentence's versions always do."""
    firsts = np.arange(len(sentences))
    for group in versions:
        firsts[group] = group[0]
    order = np.array(sorted(range(len(sentences)), key=lambda row: (sentences[int(firsts[row])], firsts[row])))
    starts = np.flatnonzero(np.diff(firsts[order], prepend=-1))
    return np.split(order, starts[1:][np.diff(starts // size) > 0])


def count_tokens(model: LoadedModel, sentences: Sequence[str]) -> list[int]:
    """Those of each sentence that `sum_activations` counts."""
    special = set(model.tokenizer.all_special_ids)
    return [
        sum(token not in special for token in tokens)
        for start in range(0, len(sentences), SENTENCES_PER_TREE)
        for tokens in encode_messages(model, list(map(Message, sentences[start : start + SENTENCES_PER_TREE])))
    ]
