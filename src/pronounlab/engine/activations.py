"""Streaming sums of the neurons' activations."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import Tensor

from pronounlab.engine.devices import send
from pronounlab.engine.forward import hooked
from pronounlab.engine.memory import halving
from pronounlab.engine.messages import Message
from pronounlab.engine.scoring import finite
from pronounlab.engine.tokens import encode_messages
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import TreeForward
from pronounlab.models.adapter import Model
from pronounlab.progress import track

SENTENCES_PER_TREE = 2048


class Sums:
    """Weighted sums over tokens. Only a single batch is ever summed in float32."""

    def __init__(self) -> None:
        self.totals: dict[str, dict[int, Tensor]] = defaultdict(dict)

    def add_neurons(self, layer: int, weights: Tensor, activations: Tensor) -> None:
        """`weights` is [labels, tokens], and `activations` [1, tokens, neurons]."""
        x = activations[0].float()
        self._add(layer, weights, sum=x, squares=x.square(), positive=x > 0)

    def add_gates(self, layer: int, weights: Tensor, gates: Tensor) -> None:
        self._add(layer, weights, gate_positive=gates[0] > 0)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.stack([x.cpu().numpy() for x in sums.values()], axis=1) for name, sums in self.totals.items()}

    def _add(self, layer: int, weights: Tensor, **terms: Tensor) -> None:
        for name, x in terms.items():
            self.totals[name][layer] = (weights.to(x.device) @ x.float()).double() + self.totals[name].get(layer, 0)


@halving
def sum_activations(model: Model, sentences: Sequence[str], labels: np.ndarray) -> dict[str, np.ndarray]:
    """Per label (0, 1, ...), over the tokens of each sentence read alone, without special tokens.

    `count` is [labels]; `sum`, `squares`, `positive` and `gate_positive` are [labels, layers, neurons].
    """
    count, sums, layers = np.zeros(labels.max() + 1), Sums(), range(model.layers)
    # In sorted order, sentences that begin alike fall into one tree.
    order = sorted(range(len(sentences)), key=sentences.__getitem__)
    for start in track(range(0, len(order), SENTENCES_PER_TREE), "sentences"):
        rows = order[start : start + SENTENCES_PER_TREE]
        sequences = encode_messages(model, [Message(sentences[row]) for row in rows])
        tree = PrefixTree(sequences)
        # A node counts once for every sentence that passes through it.
        uses = np.zeros((len(count), len(tree)), np.float32)
        for row, sequence in zip(rows, sequences, strict=True):
            uses[labels[row], tree.paths[sequence]] += 1
        uses[:, np.isin(tree.tokens, model.tokenizer.all_special_ids)] = 0
        count += uses.sum(axis=1, dtype=float)
        walk = TreeForward(model, tree)
        for batch in walk.batches("statistics"):
            weights = send(uses[:, batch], model.device)
            neurons = {model.neuron_projection(at): partial(sums.add_neurons, at, weights) for at in layers}
            with hooked(neurons, {model.gate(at): partial(sums.add_gates, at, weights) for at in layers}):
                walk.run(batch)
    return {"count": count} | {name: finite(model, x) for name, x in sums.arrays().items()}


def count_tokens(model: Model, sentences: Sequence[str]) -> list[int]:
    """Those of each sentence that `sum_activations` counts."""
    special = set(model.tokenizer.all_special_ids)
    return [
        sum(token not in special for token in tokens)
        for start in range(0, len(sentences), SENTENCES_PER_TREE)
        for tokens in encode_messages(model, list(map(Message, sentences[start : start + SENTENCES_PER_TREE])))
    ]
