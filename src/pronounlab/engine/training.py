"""Passes that gradients flow through, for training weights that lie anywhere in the model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import send
from pronounlab.engine.forward import forward, log_probabilities
from pronounlab.engine.scoring import find_reads
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.models.adapter import LoadedModel


def option_scores(model: LoadedModel, queries: Sequence[Query]) -> Tensor:
    """[queries, options], as `score` gives them, in one pass."""
    tree = PrefixTree(branch for query in queries for branch in query.branches)
    (nodes, tokens, options), owners = find_reads(tree, queries).take(np.arange(len(queries)))
    read, rows = np.unique(nodes, return_inverse=True)
    found, width = log_probabilities(_run(model, tree, read, tokens), rows, tokens), len(queries[0].options)
    places = send(owners * width + options, found.device)
    return found.new_zeros(len(queries) * width).index_add(0, places, found).view(-1, width)


def next_token_scores(model: LoadedModel, text: Tokens) -> Tensor:
    """[tokens - 1, vocabulary]: the log-probabilities of what follows each token but the last."""
    return torch.log_softmax(_run(model, PrefixTree([text[:-1]]), np.arange(len(text) - 1)), -1)


def _run(model: LoadedModel, tree: PrefixTree, read: np.ndarray, scored: np.ndarray | None = None) -> Tensor:
    nodes = np.arange(len(tree))
    layout = PassLayout(tree.tokens[None], tree.positions[None], tree.seen_by(nodes, nodes)[:, None])
    return forward(model, layout, lambda _, keys, values: (keys, values), read, scored=scored)[0]
