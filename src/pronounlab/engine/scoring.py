"""The log-probabilities of options, with no intervention."""

from collections.abc import Sequence

import numpy as np
import torch

from pronounlab.engine.forward import log_probabilities
from pronounlab.engine.memory import halving
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel


def find_reads(tree: PrefixTree, queries: Sequence[Query]) -> Ragged:
    """For each token of each option of a query: the node that predicts it, the token, and the option's number."""
    return Ragged.of(
        [
            np.transpose(
                [
                    (node, token, number)
                    for number, (branch, option) in enumerate(zip(query.branches, query.options, strict=True))
                    for node, token in zip(tree.paths[branch][-len(option) :], option, strict=True)
                ]
            )
            for query in queries
        ]
    )


@halving
def score(model: LoadedModel, queries: Sequence[Query]) -> np.ndarray:
    """[queries, options]: each option's log-probability, summed over its tokens."""
    tree = PrefixTree(branch for query in queries for branch in query.branches)
    reads, owners = find_reads(tree, queries).take(np.arange(len(queries)))
    nodes, tokens, options, owners = np.vstack([reads, owners])[:, reads[0].argsort(kind="stable")]
    passes, found = TreeForward(model, tree), []
    for batch in passes.batches("scoring"):
        here = slice(*nodes.searchsorted([batch[0], batch[-1] + 1]))
        read, rows = np.unique(nodes[here] - batch[0], return_inverse=True)
        found.append(log_probabilities(passes.run(batch, read, tokens[here]), rows, tokens[here]))
    scores = np.zeros((len(queries), len(queries[0].options)))
    np.add.at(scores, (owners, options), torch.cat(found).cpu().numpy())
    return finite(model, scores)


def finite(model: LoadedModel, scores: np.ndarray) -> np.ndarray:
    """An argmax would turn a NaN into the first option."""
    if not np.isfinite(scores).all():
        raise InputError(f"{model.name} gave a score that is not finite. Check its weights, or use float32.")
    return scores
