"""Passes that gradients flow through, for training weights that lie anywhere in the model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.forward import forward, log_probabilities, without_past
from pronounlab.engine.scoring import find_reads, sum_by_option
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.models.adapter import LoadedModel


def option_scores(model: LoadedModel, queries: Sequence[Query]) -> Tensor:
    """Return [queries, options] log-probabilities, as `score` does, but from a single pass."""
    tree = PrefixTree(branch for query in queries for branch in query.branches)
    reads, owners = find_reads(tree, queries).take(np.arange(len(queries)))
    nodes, tokens, options = reads
    read, logit_rows = np.unique(nodes, return_inverse=True)
    logits = _run_whole_tree(model, tree, read, scored=tokens)
    token_scores = log_probabilities(logits, logit_rows, tokens)
    return sum_by_option(token_scores, owners, options, shape=(len(queries), len(queries[0].options)))


def next_token_scores(model: LoadedModel, text: Tokens) -> Tensor:
    """Return [tokens - 1, vocabulary]: the log-probabilities of what follows each token but the last."""
    tree = PrefixTree([text[:-1]])
    logits = _run_whole_tree(model, tree, read=np.arange(len(tree)))
    return torch.log_softmax(logits, -1)


def _run_whole_tree(model: LoadedModel, tree: PrefixTree, read: np.ndarray, scored: np.ndarray | None = None) -> Tensor:
    """Return the logits, [read, vocabulary], at the nodes `read`."""
    nodes = np.arange(len(tree))
    layout = PassLayout.of_nodes(tree, nodes, key_nodes=nodes)
    return forward(model, layout, without_past, read=read, scored=scored)[0]
