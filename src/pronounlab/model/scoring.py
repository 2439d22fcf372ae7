"""The log-probabilities of options, with no intervention."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pronounlab.errors import InputError
from pronounlab.model.anatomy import Model
from pronounlab.model.forward import log_probabilities
from pronounlab.model.memory import halving
from pronounlab.model.tokens import Query
from pronounlab.model.tree import Tree
from pronounlab.model.walk import Walk


class Reads(NamedTuple):
    """One entry for each token of each option: the node that predicts it, and the option that it adds to."""

    nodes: np.ndarray
    tokens: np.ndarray
    options: np.ndarray

    @classmethod
    def of(cls, tree: Tree, query: Query) -> "Reads":
        nodes = [tree.paths[branch][len(query.context) - 1 :] for branch in query.branches]
        options = np.repeat(np.arange(len(nodes)), [len(option) for option in query.options])
        return cls(np.concatenate(nodes), np.concatenate(query.options), options)

    @classmethod
    def join(cls, rows: Sequence["Reads"], options: int) -> "Reads":
        """Numbers the options through all rows."""
        shifted = [row._replace(options=row.options + index * options) for index, row in enumerate(rows)]
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))


@halving
def score(model: Model, queries: Sequence[Query]) -> np.ndarray:
    """[queries, options]: each option's log-probability, summed over its tokens."""
    tree = Tree(branch for query in queries for branch in query.branches)
    options = len(queries[0].options)
    reads = Reads.join([Reads.of(tree, query) for query in queries], options)
    reads = Reads(*np.array(reads)[:, reads.nodes.argsort(kind="stable")])
    scores = np.zeros(len(queries) * options)
    walk = Walk(model, tree)
    for batch in walk.batches("scoring"):
        here = slice(*reads.nodes.searchsorted([batch[0], batch[-1] + 1]))
        read, rows = np.unique(reads.nodes[here] - batch[0], return_inverse=True)
        logits = walk.run(batch, read, reads.tokens[here])
        np.add.at(scores, reads.options[here], log_probabilities(logits, rows, reads.tokens[here]).cpu().numpy())
    return finite(model, scores).reshape(len(queries), options)


def finite(model: Model, scores: np.ndarray) -> np.ndarray:
    """An argmax would turn a NaN into the first option."""
    if not np.isfinite(scores).all():
        raise InputError(f"{model.name} gave a score that is not finite. Check its weights, or use float32.")
    return scores
