"""Streaming sums of the neurons' activations, from which their statistics are computed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pronounlab.engine.devices import retry_on_out_of_memory, send, take
from pronounlab.engine.forward import Hook, hooked
from pronounlab.engine.messages import Message
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.tokens import encode_messages
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

SENTENCES_PER_TREE = 2048

Hooks = dict[nn.Module, Hook]


class Design(NamedTuple):
    """Says how a corpus's sentences belong together, for statistics over sentences and not tokens."""

    blocks: np.ndarray  # [sentences]: the part of the corpus that each is in, which its versions share
    versions: np.ndarray  # [groups, labels]: the sentences that differ in their label alone
    shared_tokens: np.ndarray | None = None  # the ids of the tokens over which each sentence gets a second mean

    @property
    def averaged_tokens(self) -> dict[str, np.ndarray | None]:
        """Give the tokens of each of a sentence's means, by the prefix of its sums. None stands for all."""
        if self.shared_tokens is None:
            return {"": None}
        return {"": None, "shared_": self.shared_tokens}


class TreeTokens(NamedTuple):
    """Lists the tokens of a tree's sentences, one sentence after the other."""

    nodes: np.ndarray  # [tokens]
    owners: np.ndarray  # [tokens]: the index of each one's sentence among those of the tree

    def without_special(self, model: LoadedModel, tree: PrefixTree) -> "TreeTokens":
        is_ordinary = ~np.isin(tree.tokens[self.nodes], model.tokenizer.all_special_ids)
        return TreeTokens(self.nodes[is_ordinary], self.owners[is_ordinary])

    def only(self, token_ids: np.ndarray | None, tree: PrefixTree) -> "TreeTokens":
        """Keep the tokens that have one of these ids, or for None all."""
        if token_ids is None:
            return self
        is_kept = np.isin(tree.tokens[self.nodes], token_ids)
        return TreeTokens(self.nodes[is_kept], self.owners[is_kept])


class Sums:
    """Accumulates weighted sums in float64. Only a single batch is ever summed in float32."""

    def __init__(self) -> None:
        #: By name and layer, [sums, neurons].
        self.totals: dict[str, dict[int, Tensor]] = defaultdict(dict)

    def add(self, layer: int, weights: Tensor, **terms: Tensor) -> None:
        """Add weights @ term to each named total: [sums, items] @ [items, neurons]."""
        for name, term in terms.items():
            batch_total = weights.to(term.device) @ term.float()
            self.totals[name][layer] = batch_total.double() + self.totals[name].get(layer, 0)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return each total as [sums, layers, neurons]."""
        arrays = {}
        for name, by_layer in self.totals.items():
            arrays[name] = np.stack([total.cpu().numpy() for total in by_layer.values()], axis=1)
        return arrays


class TokenSums(Sums):
    """Accumulates the sums over tokens, for each label."""

    def hooks(self, model: LoadedModel, node_counts: np.ndarray) -> tuple[Hooks, Hooks]:
        """Return the hooks on inputs and on outputs, for a batch whose nodes count [labels, nodes] times."""
        weights = send(node_counts, model.device)
        on_neurons: Hooks = {}
        on_gates: Hooks = {}
        for layer in range(model.layers):
            on_neurons[model.neuron_projection(layer)] = partial(self.add_neurons, layer, weights)
            on_gates[model.gate(layer)] = partial(self.add_gates, layer, weights, model.neurons)
        return on_neurons, on_gates

    def add_neurons(self, layer: int, weights: Tensor, batch: Tensor) -> None:
        activations = batch[0].float()  # [nodes, neurons]
        self.add(layer, weights, sum=activations, squares=activations.square(), positive=_mark_positive(activations))

    def add_gates(self, layer: int, weights: Tensor, neurons: int, batch: Tensor) -> None:
        gates = batch[0, :, :neurons]  # a fused projection has the gates first
        self.add(layer, weights, gate_positive=_mark_positive(gates))


def _mark_positive(values: Tensor) -> Tensor:
    """Return 1 for each positive value and else 0, in float32. Converting a boolean tensor is three times as slow."""
    return values.to(torch.float32, copy=True).gt_(0)


class SentenceSums:
    """Accumulates the sums of the sentences' mean activations, for each label and block.

    A mean is over the sentence's tokens that are among `token_ids`, or for None over all, and is 0 if there are none.
    Only a single tree's means are held at a time.
    """

    def __init__(self, model: LoadedModel, labels: np.ndarray, design: Design, token_ids: np.ndarray | None) -> None:
        self.model = model
        self.token_ids = token_ids
        self.labels = labels
        self.design = design
        self.label_count = int(labels.max()) + 1
        self.block_count = int(design.blocks.max()) + 1
        self.sums = Sums()
        #: By layer, [the tree's sentences, neurons].
        self.means: dict[int, Tensor] = {}

    def hooks(self, tokens: TreeTokens, sentence_count: int, batch: np.ndarray) -> Hooks:
        """Return the hooks on inputs that add a batch's part to the means of a tree's sentences."""
        model = self.model
        sentence_lengths = np.bincount(tokens.owners)
        in_batch = (batch[0] <= tokens.nodes) & (tokens.nodes <= batch[-1])
        owners = tokens.owners[in_batch]

        # Each token weighs 1 / length in its sentence's mean.
        present_sentences, first_tokens = np.unique(owners, return_index=True)
        weights = (1 / sentence_lengths[owners]).astype(np.float32)
        columns = tokens.nodes[in_batch] - batch[0]
        on_device = [send(array, model.device) for array in (present_sentences, first_tokens, columns, weights)]

        def add_to_means(layer: int, batch_activations: Tensor) -> None:
            activations = batch_activations[0].float()  # [nodes, neurons]
            places, starts, nodes, node_weights = (tensor.to(activations.device) for tensor in on_device)
            if layer not in self.means:
                self.means[layer] = activations.new_zeros(sentence_count, activations.shape[1])
            parts = nn.functional.embedding_bag(nodes, activations, starts, mode="sum", per_sample_weights=node_weights)
            self.means[layer].index_add_(0, places, parts)

        return {model.neuron_projection(layer): partial(add_to_means, layer) for layer in range(model.layers)}

    def finish_tree(self, rows: np.ndarray) -> None:
        """Add the means of the corpus's sentences `rows`, and their contrasts, to the sums."""
        # A cell is a label and a block. `membership` is [cells, the tree's sentences], of 0 and 1.
        cells = self.labels[rows] * self.block_count + self.design.blocks[rows]
        membership = np.eye(self.label_count * self.block_count, dtype=np.float32)[:, cells]
        version_places = self._locate_versions(rows)

        for layer, means in self.means.items():
            weights = send(membership, means.device)
            self.sums.add(layer, weights, sentence_sum=means, sentence_squares=means.square())

            contrasts = self._find_contrasts(take(means, 0, version_places))
            weights = send(membership[:, version_places], means.device)
            self.sums.add(layer, weights, contrast_sum=contrasts, contrast_squares=contrasts.square())
        self.means = {}

    def _locate_versions(self, rows: np.ndarray) -> np.ndarray:
        """Return [groups * labels]: the index in `rows` of each version, for the groups that are there."""
        is_in_tree = np.isin(self.design.versions[:, 0], rows)
        versions = self.design.versions[is_in_tree].ravel()
        order = rows.argsort()
        return order[rows[order].searchsorted(versions)]

    def _find_contrasts(self, version_means: Tensor) -> Tensor:
        """Return each version's mean less the average of its other versions', [groups * labels, neurons].

        With n labels, x - (average of the other n - 1) = (x - average of all n) * n / (n - 1).
        """
        labels = self.label_count
        by_group = version_means.view(-1, labels, version_means.shape[1])
        contrasts = (by_group - by_group.mean(dim=1, keepdim=True)) * labels / (labels - 1)
        return contrasts.flatten(0, 1)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the counts as [labels, blocks], and the sums as [labels, blocks, layers, neurons]."""
        arrays = {
            "sentence_count": self._count_by_cell(np.arange(len(self.labels))),
            "contrast_count": self._count_by_cell(self.design.versions.ravel()),
        }
        for name, sums in self.sums.arrays().items():
            arrays[name] = sums.reshape(self.label_count, self.block_count, *sums.shape[1:])
        return arrays

    def _count_by_cell(self, rows: np.ndarray) -> np.ndarray:
        counts = np.zeros((self.label_count, self.block_count))
        np.add.at(counts, (self.labels[rows], self.design.blocks[rows]), 1)
        return counts


@retry_on_out_of_memory
def sum_activations(
    model: LoadedModel,
    sentences: Sequence[str],
    labels: np.ndarray,
    design: Design | None = None,
    padding: int | None = None,
) -> dict[str, np.ndarray]:
    """Sum each neuron's activation a for each label (0, 1, ...), with each sentence read alone.

    These are over the tokens of the label's sentences, without special tokens:

        count            [labels]                     the number of tokens
        sum, squares     [labels, layers, neurons]    the sums of a and of a^2
        positive         [labels, layers, neurons]    the number of tokens with a > 0
        gate_positive    [labels, layers, neurons]    the number of tokens with a positive gate

    With `padding`, they also count the special tokens, and those that pad a sentence to that length.

    With a `design`, there are also `sentence_count`, `sentence_sum` and `sentence_squares`, of each
    sentence's mean of a. The same three for `contrast_` are of that mean less the average of the
    sentence's other versions. Each has an axis for the blocks after that for the labels. If the design
    has `shared_tokens`, the same six with the prefix `shared_` are of the means over those tokens alone.
    """
    label_count = labels.max() + 1
    token_counts = np.zeros(label_count)
    token_sums = TokenSums()
    sentence_sums = {}  # by the prefix of their arrays
    if design is not None:
        for prefix, token_ids in design.averaged_tokens.items():
            sentence_sums[prefix] = SentenceSums(model, labels, design, token_ids)

    for rows in track(_plan_trees(model, sentences, design), "sentences"):
        tree, all_tokens = _build_tree(model, [sentences[row] for row in rows], padding)
        ordinary_tokens = all_tokens.without_special(model, tree)

        # A node counts once for every sentence that passes through it.
        counted = all_tokens if padding else ordinary_tokens
        node_counts = np.zeros((label_count, len(tree)), np.float32)
        np.add.at(node_counts, (labels[rows[counted.owners]], counted.nodes), 1)
        token_counts += node_counts.sum(axis=1, dtype=float)

        averaged = {sums: ordinary_tokens.only(sums.token_ids, tree) for sums in sentence_sums.values()}
        passes = TreeForward(model, tree)
        for batch in passes.batches("statistics"):
            on_neurons, on_gates = token_sums.hooks(model, node_counts[:, batch])
            with hooked(inputs=on_neurons, outputs=on_gates), ExitStack() as for_means:
                for sums, tokens in averaged.items():
                    for_means.enter_context(hooked(inputs=sums.hooks(tokens, len(rows), batch)))
                passes.run(batch)
        for sums in sentence_sums.values():
            sums.finish_tree(rows)

    arrays = token_sums.arrays()
    for prefix, sums in sentence_sums.items():
        arrays |= {f"{prefix}{name}": array for name, array in sums.arrays().items()}
    return {"count": token_counts} | {name: check_finite(model, array) for name, array in arrays.items()}


def count_tokens(model: LoadedModel, sentences: Sequence[str]) -> list[int]:
    """Count the tokens of each sentence that `sum_activations` sums over, without padding."""
    special = set(model.tokenizer.all_special_ids)
    counts = []
    for start in range(0, len(sentences), SENTENCES_PER_TREE):
        messages = [Message(sentence) for sentence in sentences[start : start + SENTENCES_PER_TREE]]
        for tokens in encode_messages(model, messages):
            counts.append(sum(token not in special for token in tokens))
    return counts


def _plan_trees(model: LoadedModel, sentences: Sequence[str], design: Design | None) -> list[np.ndarray]:
    """Return the sentences of each tree. With a design, their means must fit the memory budget."""
    if design is None:
        return _deal_trees(sentences, versions=[], tree_size=SENTENCES_PER_TREE)
    bytes_per_sentence = len(design.averaged_tokens) * torch.float32.itemsize * model.layers * model.neurons
    tree_size = max(1, min(SENTENCES_PER_TREE, model.budget // bytes_per_sentence))
    return _deal_trees(sentences, design.versions, tree_size)


def _deal_trees(sentences: Sequence[str], versions: Iterable[np.ndarray], tree_size: int) -> list[np.ndarray]:
    """Split the sentences' numbers into trees of about `tree_size`, with a sentence's versions in one.

    They are sorted by their first version's text, so that those which begin alike fall into one tree.
    """
    first_versions = np.arange(len(sentences))
    for group in versions:
        first_versions[group] = group[0]

    def sort_key(row: int) -> tuple[str, int]:
        first_version = int(first_versions[row])
        return sentences[first_version], first_version

    order = np.array(sorted(range(len(sentences)), key=sort_key))
    group_starts = np.flatnonzero(np.diff(first_versions[order], prepend=-1))
    tree_of_group = group_starts // tree_size
    opens_a_tree = np.diff(tree_of_group) > 0
    return np.split(order, group_starts[1:][opens_a_tree])


def _build_tree(model: LoadedModel, sentences: Sequence[str], padding: int | None) -> tuple[PrefixTree, TreeTokens]:
    sequences = encode_messages(model, [Message(sentence) for sentence in sentences])
    if padding:
        sequences = [_pad(model, tokens, padding) for tokens in sequences]
    tree = PrefixTree(sequences)
    paths = Ragged.of([tree.paths[sequence] for sequence in sequences])
    nodes, owners = paths.take(np.arange(len(sequences)))
    return tree, TreeTokens(nodes, owners)


def _pad(model: LoadedModel, tokens: Tokens, length: int) -> Tokens:
    """Pad on the tokenizer's own side. As in the released script, the model attends to the padding too."""
    if length > model.context:
        raise InputError(f"config: neurons.padding: {model.name} reads at most {model.context} tokens. Lower it.")
    tokenizer = model.tokenizer
    pad_token = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    padding = (pad_token,) * (length - len(tokens))
    return padding + tokens if tokenizer.padding_side == "left" else tokens + padding
