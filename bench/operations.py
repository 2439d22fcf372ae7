"""Counting the floating-point operations that an exact method cannot avoid.

Only products with the weights count: no attention, no norms, no rotation. Shared prefixes count once.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.models.adapter import LoadedModel


class TokenCost(NamedTuple):
    """The operations that one token takes in each part of a model: two for each weight."""

    layers: int
    heads: int  # in a layer
    block: float
    keys: float  # the part of `block` that computes the keys and values
    output: float  # the output head

    @classmethod
    def of(cls, model: LoadedModel) -> "TokenCost":
        block_weights = sum(weight.numel() for weight in model.blocks[0].parameters() if weight.ndim == 2)
        key_and_value_size = model.nbytes(keys=1) // model.network.dtype.itemsize
        return cls(
            layers=model.layers,
            heads=model.heads,
            block=2 * block_weights,
            keys=2 * key_and_value_size * model.width,
            output=2 * model.network.get_output_embeddings().weight.numel(),
        )

    def passing(self, blocks: int) -> float:
        """Count a token's way through the last `blocks` blocks, if the very last needs only its keys and values."""
        return (blocks - 1) * self.block + self.keys if blocks else 0

    def reading(self, blocks: int) -> float:
        """Count a token's way through the last `blocks` blocks, to its logits."""
        return blocks * self.block + self.output


def recording_operations(cost: TokenCost, bases: Sequence[Query], sources: Sequence[Query], layer: int) -> float:
    """Count all tokens up to the layer, and above it those before the bases' sites."""
    all_tokens = PrefixTree([*(base.context for base in bases), *(source.up_to_site for source in sources)])
    before_sites = PrefixTree(base.context[: base.site] for base in bases)
    above = cost.layers - 1 - layer
    return len(all_tokens) * (layer + 1) * cost.block + len(before_sites) * cost.passing(above)


def resuming_operations(cost: TokenCost, bases: Sequence[Query], layer: int) -> float:
    """Count each base's tokens from its site on, above the layer. Only its last token is read."""
    above = cost.layers - 1 - layer
    unread = sum(len(base.context) - base.site - 1 for base in bases)
    return unread * cost.passing(above) + len(bases) * cost.reading(above)


def das_operations(cost: TokenCost, bases: Sequence[Query], sources: Sequence[Query], layer: int, epochs: int) -> float:
    """Count a recording and the epochs. With frozen weights, the backward pass costs as much as the forward one."""
    return recording_operations(cost, bases, sources, layer) + 2 * epochs * resuming_operations(cost, bases, layer)


def head_operations(cost: TokenCost, clean: Sequence[Query], corrupt: Sequence[Query]) -> float:
    """Count both runs, and then each corrupt row's last token from each head up.

    A patched head's block is needed only from its output projection on, which is counted as half of it.
    """
    tokens = PrefixTree(query.context for query in (*clean, *corrupt))
    one_head_per_layer = sum(cost.reading(above) + cost.block / 2 for above in range(cost.layers))
    return len(tokens) * cost.passing(cost.layers) + len(corrupt) * cost.heads * one_head_per_layer
