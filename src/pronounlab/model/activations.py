"""Streaming sums of the neurons' activations."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pronounlab.language.prompts import Message
from pronounlab.model.anatomy import Model
from pronounlab.model.forward import hooked
from pronounlab.model.scoring import finite
from pronounlab.model.tokens import encode_messages
from pronounlab.model.tree import Tree
from pronounlab.model.walk import Walk
from pronounlab.progress import track

SENTENCES_PER_TREE = 2048


def sum_activations(model: Model, sentences: Sequence[str], labels: np.ndarray) -> dict[str, np.ndarray]:
    """Per label (0, 1, ...), over the tokens of each sentence read alone, without special tokens.

    `count` is [labels]; `sum`, `squares` and `positive` are [labels, layers, neurons], all float64.
    """
    count = np.zeros(labels.max() + 1)
    totals: dict[int, Tensor] = {}

    def add(layer: int, weights: Tensor, activations: Tensor) -> None:
        x, weights = activations[0].float(), weights.to(activations.device)
        sums = torch.stack([weights @ x, weights @ x.square(), weights @ (x > 0).float()]).double()
        totals[layer] = sums + totals.get(layer, 0)

    # In sorted order, sentences that begin alike fall into one tree.
    order = sorted(range(len(sentences)), key=sentences.__getitem__)
    for start in track(range(0, len(order), SENTENCES_PER_TREE), "sentences"):
        rows = order[start : start + SENTENCES_PER_TREE]
        sequences = encode_messages(model, [Message(sentences[row]) for row in rows])
        tree = Tree(sequences)
        # A node counts once for every sentence that passes through it.
        uses = np.zeros((len(count), len(tree)), np.float32)
        for row, sequence in zip(rows, sequences, strict=True):
            uses[labels[row], tree.paths[sequence]] += 1
        uses[:, np.isin(tree.tokens, model.tokenizer.all_special_ids)] = 0
        count += uses.sum(axis=1, dtype=float)
        walk = Walk(model, tree)
        for batch in walk.batches("statistics"):
            weights = torch.as_tensor(uses[:, batch], device=model.device)
            with hooked({model.neuron_projection(at): partial(add, at, weights) for at in range(model.layers)}):
                walk.run(batch)
    stacked = np.stack([totals[layer].cpu().numpy() for layer in range(model.layers)], axis=2)
    return {"count": count, **dict(zip(("sum", "squares", "positive"), finite(model, stacked), strict=True))}
