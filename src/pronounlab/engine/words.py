"""Options as whole words, where the tokens of one begin another: `xem` and `xemself`.

The shorter one's tokens are at least as likely as the longer one's, so by tokens alone it could never lose.
"""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from pronounlab.engine.devices import retry_on_out_of_memory
from pronounlab.engine.forward import NORMALISED_ROWS
from pronounlab.engine.scoring import score
from pronounlab.engine.showing import decode_each
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree, Tokens
from pronounlab.engine.tree_forward import TreeForward
from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel

#: Gives [queries, options] log-probabilities, as `score` does.
Scorer = Callable[[LoadedModel, Sequence[Query]], np.ndarray]


class Nested(NamedTuple):
    """Two options, of which the shorter one's tokens begin the longer one's."""

    shorter: Tokens
    longer: Tokens


def find_nested(query: Query) -> list[Nested]:
    """List all the pairs of the query's options that are nested."""
    distinct = set(query.options)
    nested = []
    for longer in distinct:
        for length in range(1, len(longer)):
            if longer[:length] in distinct:
                nested.append(Nested(shorter=longer[:length], longer=longer))
    return sorted(nested)


def score_words(model: LoadedModel, queries: Sequence[Query], scorer: Scorer = score) -> np.ndarray:
    """Return [queries, options] log-probabilities. Where options are nested, each is that of the whole word.

    That is P(its tokens) * P(the next token starts no letter or digit). A longer option that goes on after such an end,
    as `New York` does after `New`, is taken out of the shorter one's probability.
    """
    scores = scorer(model, queries)
    nested_rows = [row for row, query in enumerate(queries) if find_nested(query)]
    if not nested_rows:
        return scores
    ends_word = _find_word_ends(model)
    sequences = [queries[row].context + option for row in nested_rows for option in queries[row].options]
    if max(map(len, sequences)) > model.context:
        raise InputError(
            f"A sentence and its option fill all {model.context} tokens that {model.name} reads. Shorten it."
        )
    scores[nested_rows] += _score_next(model, sequences, ends_word).reshape(len(nested_rows), -1)
    for row in nested_rows:
        scores[row] = _without_longer(queries[row], scores[row], ends_word)
    return scores


def _without_longer(query: Query, scores: np.ndarray, ends_word: np.ndarray) -> list[float]:
    """Return the options' log-probabilities, less those of longer options that go on after their end.

    log(P_shorter - P_longer) = log P_shorter + log(1 - exp(log P_longer - log P_shorter))
    """
    logp = dict(zip(query.options, scores, strict=True))
    # The longest go first, so that no text is taken out twice.
    for shorter, longer in sorted(find_nested(query), key=lambda nested: -len(nested.shorter)):
        next_token = longer[len(shorter)]
        if ends_word[next_token]:
            log_ratio = min(logp[longer] - logp[shorter], 0)
            remaining_fraction = -np.expm1(log_ratio)
            logp[shorter] += np.log(max(remaining_fraction, np.finfo(np.float32).eps))
    return [logp[option] for option in query.options]


def _find_word_ends(model: LoadedModel) -> np.ndarray:
    """Mark each token of the vocabulary that does not go on with a word. In Chinese, any character may start one."""
    initials = [text[:1] for text in decode_each(model, range(model.vocabulary))]
    return np.array([not initial.isalnum() or unicodedata.east_asian_width(initial) == "W" for initial in initials])


@retry_on_out_of_memory
def _score_next(model: LoadedModel, sequences: Sequence[Tokens], allowed: np.ndarray) -> np.ndarray:
    """Return, for each sequence, the log-probability that the next token is among the `allowed`."""
    tree = PrefixTree(sequences)
    nodes, node_of_sequence = np.unique(tree.last_nodes(sequences), return_inverse=True)
    passes = TreeForward(model, tree)
    node_scores = []
    for batch in passes.batches("word ends"):
        in_batch = (batch[0] <= nodes) & (nodes <= batch[-1])
        read = nodes[in_batch] - batch[0]
        for logits in passes.run(batch, read).split(NORMALISED_ROWS):
            columns = torch.as_tensor(np.flatnonzero(allowed[: logits.shape[1]]), device=logits.device)
            node_scores.append(logits.float().log_softmax(-1)[:, columns].logsumexp(-1))
    return np.asarray(torch.cat(node_scores).cpu().numpy()[node_of_sequence])
