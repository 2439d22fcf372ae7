"""The log-probabilities of options, with no intervention."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.devices import retry_on_out_of_memory, send
from pronounlab.engine.forward import log_probabilities
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel


@retry_on_out_of_memory
def score(model: LoadedModel, queries: Sequence[Query]) -> np.ndarray:
    """Return [queries, options]: each option's log-probability, summed over its tokens."""
    tree = PrefixTree(branch for query in queries for branch in query.branches)
    reads, owners = find_reads(tree, queries).take(np.arange(len(queries)))

    # Sorted by their nodes, the reads of each batch stand together.
    order = reads[0].argsort(kind="stable")
    nodes, tokens, options = reads[:, order]
    owners = owners[order]

    passes = TreeForward(model, tree)
    token_scores = []
    for batch in passes.batches("scoring"):
        start, stop = nodes.searchsorted([batch[0], batch[-1] + 1])
        batch_tokens = tokens[start:stop]
        read, logit_rows = np.unique(nodes[start:stop] - batch[0], return_inverse=True)
        # The logits get no name, which would keep them in memory during the next pass.
        token_scores.append(log_probabilities(passes.run(batch, read, scored=batch_tokens), logit_rows, batch_tokens))

    scores = np.zeros((len(queries), len(queries[0].options)))
    np.add.at(scores, (owners, options), torch.cat(token_scores).cpu().numpy())
    return check_finite(model, scores)


def find_reads(tree: PrefixTree, queries: Sequence[Query]) -> Ragged:
    """List what must be read from the logits to score each query's options.

    A query's row is [3, its options' tokens]. It has the node that predicts each token, the token,
    and the number of its option. If the context AB has the options C and DE, then node B predicts C
    for option 0 and D for option 1, and node D predicts E for option 1.
    """
    rows = []
    for query in queries:
        reads = []
        for number, (branch, option) in enumerate(zip(query.branches, query.options, strict=True)):
            predicting_nodes = tree.paths[branch][-len(option) :]
            for node, token in zip(predicting_nodes, option, strict=True):
                reads.append((node, token, number))
        rows.append(np.transpose(reads))
    return Ragged.of(rows)


def sum_by_option(token_scores: Tensor, owners: np.ndarray, options: np.ndarray, shape: tuple[int, int]) -> Tensor:
    """Add each token's score to the entry [owners[i], options[i]] of a [queries, options] tensor."""
    query_count, option_count = shape
    entries = send(owners * option_count + options, token_scores.device)
    zeros = token_scores.new_zeros(query_count * option_count)
    return zeros.index_add(0, entries, token_scores).view(shape)


def check_finite(model: LoadedModel, scores: np.ndarray) -> np.ndarray:
    """Return the scores if all are finite. An argmax would turn a NaN into the first option."""
    if not np.isfinite(scores).all():
        raise InputError(f"{model.name} gave a score that is not finite. Check its weights, or use float32.")
    return scores
