"""Running a prefix tree through the model, a batch of nodes at a time, with no padding."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import send, take
from pronounlab.engine.forward import EMBEDDINGS, after_past, forward
from pronounlab.engine.tree import PrefixTree
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress

#: As the nodes to read, this says that only the keys and values are wanted.
NOTHING = np.empty(0, int)


class TreeForward:
    """Runs a tree's nodes in ascending order, through the blocks above `after` and up to `last`.

    Each batch is one sequence, under a mask that follows the tree. Whatever a batch needs from
    earlier ones lies on the path to its first node, so only that path's keys and values are carried
    over, however large the tree.
    """

    def __init__(self, model: LoadedModel, tree: PrefixTree, after: int = EMBEDDINGS, last: int | None = None) -> None:
        self.model = model
        self.tree = tree
        self.after = after
        self.last = last
        #: The latest batch, behind the ancestors of its first node.
        self.cached_nodes = np.empty(0, int)
        #: By layer, the keys and the values of those nodes, each [1, key heads, nodes, head size].
        self.cache: dict[int, tuple[Tensor, Tensor]] = {}

    def batches(self, label: str, nodes: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Split `nodes`, or else all, into batches. They must ascend, and hold each one's ancestors."""
        if nodes is None:
            nodes = np.arange(len(self.tree))
        progress = Progress(label, len(nodes))
        for start in range(0, len(nodes), self.model.tokens_per_batch):
            batch = nodes[start : start + self.model.tokens_per_batch]
            yield batch
            progress.advance(len(batch))

    @torch.no_grad()
    def run(
        self,
        nodes: np.ndarray,
        read: np.ndarray | None = None,
        scored: np.ndarray | None = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Run the next batch, and return its logits, [read, vocabulary]. `read` indexes `nodes`.

        `read`, `scored` and `residual` are those of `forward`.
        """
        tree = self.tree
        is_ancestor = tree.ends[self.cached_nodes] > nodes[0]
        ancestor_indices = send(np.flatnonzero(is_ancestor), self.model.device)
        self.cached_nodes = np.concatenate([self.cached_nodes[is_ancestor], nodes])

        def extend(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            if layer in self.cache:
                keys, values = after_past(self.cache[layer], ancestor_indices, keys, values)
            self.cache[layer] = (keys, values)
            return keys, values

        layout = PassLayout.of_nodes(tree, nodes, key_nodes=self.cached_nodes)
        logits = forward(
            self.model, layout, extend, read=read, after=self.after, residual=residual, last=self.last, scored=scored
        )
        return logits[0]


class ActivationCache:
    """Keeps the vectors of chosen nodes as the passes reach them, on the device where they arise."""

    def __init__(self, nodes: np.ndarray) -> None:
        self.nodes = np.unique(nodes)
        #: By layer, [..., nodes, size].
        self.tensors: dict[int, Tensor] = {}

    def put(self, layer: int, batch: np.ndarray, vectors: Tensor) -> None:
        """Keep what is wanted of the `vectors`, [..., batch, size], of the ascending nodes `batch`."""
        start, stop = self.nodes.searchsorted([batch[0], batch[-1] + 1])
        places_in_batch = np.flatnonzero(np.isin(batch, self.nodes[start:stop]))
        self.fill(layer, batch[places_in_batch], take(vectors, -2, places_in_batch))

    def fill(self, layer: int, nodes: np.ndarray, vectors: Tensor) -> None:
        """Keep the `vectors`, [..., nodes, size], of some of the chosen nodes, in any order."""
        if layer not in self.tensors:
            *leading_axes, _, size = vectors.shape
            self.tensors[layer] = vectors.new_empty(*leading_axes, len(self.nodes), size)
        kept = self.tensors[layer]
        kept.index_copy_(-2, send(self.index(nodes), kept.device), vectors.to(kept.device))

    def hook(self, layer: int, batch: np.ndarray) -> Callable[[Tensor], None]:
        """Return a hook that keeps what is wanted of the vectors that it sees while `batch` runs."""
        return lambda vectors: self.put(layer, batch, vectors)

    def put_keys_and_values(self, passes: TreeForward, batch: np.ndarray, above: int = EMBEDDINGS) -> None:
        """Keep those of the latest batch, stacked as [2, 1, key heads, nodes, head size]."""
        for layer, keys_and_values in passes.cache.items():
            if layer > above:
                self.put(layer, batch, torch.stack(keys_and_values)[..., -len(batch) :, :])

    def index(self, nodes: np.ndarray) -> np.ndarray:
        """Return where these nodes stand in the kept tensors."""
        return self.nodes.searchsorted(nodes)

    def get(self, layer: int, nodes: np.ndarray) -> Tensor:
        """Return a copy of these nodes' vectors, [..., nodes, size]."""
        return take(self.tensors[layer], -2, self.index(nodes))
