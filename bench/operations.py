"""Counting the floating-point operations that an exact method cannot avoid.

Only products with the weights count: no attention, no norms, no rotation. Shared prefixes count once.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.models.adapter import LoadedModel


class Size(NamedTuple):
    """Operations for one token."""

    layers: int
    heads: int
    block: float
    keys: float  # of a block's, those for its keys and values
    output: float

    @classmethod
    def of(cls, model: LoadedModel) -> "Size":
        block = sum(weight.numel() for weight in model.blocks[0].parameters() if weight.ndim == 2)
        keys = model.nbytes(keys=1) // model.network.dtype.itemsize * model.width
        return cls(
            model.layers, model.heads, 2 * block, 2 * keys, 2 * model.network.get_output_embeddings().weight.numel()
        )

    def passing(self, blocks: int) -> float:
        """Through the last `blocks` blocks, for a token that is not read."""
        return (blocks - 1) * self.block + self.keys if blocks else 0

    def reading(self, blocks: int) -> float:
        return blocks * self.block + self.output


def recording_operations(size: Size, bases: Sequence[Query], sources: Sequence[Query], layer: int) -> float:
    """Everything up to the layer, and above it the tokens before the sites."""
    below = PrefixTree([*(base.context for base in bases), *(source.up_to_site for source in sources)])
    before = PrefixTree(base.context[: base.site] for base in bases)
    return len(below) * (layer + 1) * size.block + len(before) * size.passing(size.layers - 1 - layer)


def resuming_operations(size: Size, bases: Sequence[Query], layer: int) -> float:
    above = size.layers - 1 - layer
    return sum((len(base.context) - base.site - 1) * size.passing(above) + size.reading(above) for base in bases)


def das_operations(size: Size, bases: Sequence[Query], sources: Sequence[Query], layer: int, epochs: int) -> float:
    """With frozen weights, the backward pass costs as much as the forward one."""
    return recording_operations(size, bases, sources, layer) + 2 * epochs * resuming_operations(size, bases, layer)


def head_operations(size: Size, clean: Sequence[Query], corrupt: Sequence[Query]) -> float:
    """A patched head's own block is needed only from its output projection on, which is counted as half of it."""
    read = len(PrefixTree(query.context for query in (*clean, *corrupt))) * size.passing(size.layers)
    patched = sum(size.reading(above) + size.block / 2 for above in range(size.layers))
    return read + len(corrupt) * size.heads * patched
