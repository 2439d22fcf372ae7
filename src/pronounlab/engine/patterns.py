"""Reading attention patterns: the weight that a head, at one token, gives to each token that it sees.

Fused attention never forms these weights. But a head's output is the weighted sum of its values, so if the values are
replaced by marks of 0 and 1, the output is the weight on the marked tokens. The model's own attention computes that,
with whatever window, cap or sink it has.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import Attend, intercepted
from pronounlab.engine.devices import retry_on_out_of_memory, send, take
from pronounlab.engine.messages import Question
from pronounlab.engine.tokens import Query, encode
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, TreeForward
from pronounlab.models.adapter import LoadedModel


def locate_span(model: LoadedModel, questions: Sequence[Question], span: str | None) -> list[range]:
    """Return the indices of all the tokens of a named span in each question. None stands for the last token."""
    # A span's site is its last token. So its first token is the site of its first character.
    openings = []
    for question in questions:
        first_characters = {name: (start, min(start + 1, end)) for name, (start, end) in question.spans.items()}
        openings.append(question._replace(spans=first_characters))
    ends = zip(encode(model, openings, span), encode(model, questions, span), strict=True)
    return [range(first.site, last.site + 1) for first, last in ends]


def weigh_positions(attend: Attend, query: Tensor, key: Tensor, positions: np.ndarray, tokens: np.ndarray) -> Tensor:
    """Return [tokens, heads, 1 + the highest position]: the weight that these `tokens` of a pass give each position.

    `positions` says where each key stands in its own text. A pass may hold many texts, but a token sees only one key
    at any position. A value has room to mark as many positions as it has entries, so they are taken in turns.
    """
    head_size = key.shape[-1]
    length = int(positions.max()) + 1
    key_positions = send(positions, key.device)[:, None]
    weights = []
    for start in range(0, length, head_size):
        marks = key_positions == torch.arange(start, start + head_size, device=key.device)  # [keys, head size]
        values = marks.to(key.dtype).expand_as(key).contiguous()
        weights.append(take(attend(query, key, values)[0], 0, tokens))
    return torch.cat(weights, dim=-1)[..., :length]


@retry_on_out_of_memory
def read_patterns(model: LoadedModel, queries: Sequence[Query], layers: Sequence[int]) -> dict[int, np.ndarray]:
    """Return, by layer, what each head attends to from each query's site, as [queries, heads, 1 + the latest site].

    Entry [i, h, t] is the weight on token t of query i's context, and is 0 beyond its site.
    """
    sequences = [query.up_to_site for query in queries]
    tree = PrefixTree(sequences)
    site_nodes = tree.last_nodes(sequences)
    shape = (len(queries), model.heads, max(map(len, sequences)))
    patterns = {layer: np.zeros(shape, np.float32) for layer in layers}
    passes = TreeForward(model, tree, last=max(layers))

    def read(layer: int, batch: np.ndarray, attend: Attend, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows = np.flatnonzero((batch[0] <= site_nodes) & (site_nodes <= batch[-1]))
        positions = tree.positions[passes.cached_nodes]
        weights = weigh_positions(attend, query, key, positions, site_nodes[rows] - batch[0])
        patterns[layer][rows, :, : weights.shape[-1]] = weights.float().cpu().numpy()
        return attend(query, key, value)

    for batch in passes.batches("attention"):
        with intercepted(model, {layer: partial(read, layer, batch) for layer in layers}):
            passes.run(batch, NOTHING)
    return patterns
