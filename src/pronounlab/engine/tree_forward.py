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

#: As the nodes to read: only the keys and values are wanted.
NOTHING = np.empty(0, int)


class TreeForward:
    """Takes the nodes in ascending order. Each batch is one sequence, under a mask that follows the tree.

    In that order, whatever a batch needs from earlier ones lies on the path to its first node, so only
    that path's keys and values are carried over, however large the tree.
    """

    def __init__(self, model: LoadedModel, tree: PrefixTree, after: int = EMBEDDINGS, last: int | None = None) -> None:
        self.model, self.tree, self.after, self.last = model, tree, after, last
        self.held = np.empty(0, int)
        self.cache: dict[int, tuple[Tensor, Tensor]] = {}

    def batches(self, label: str, nodes: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """`nodes` must ascend, and hold the ancestors of each."""
        nodes = np.arange(len(self.tree)) if nodes is None else nodes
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
        """Logits [read, vocabulary], where `read` indexes `nodes`."""
        tree = self.tree
        path = np.flatnonzero(tree.ends[self.held] > nodes[0])
        self.held, kept = np.concatenate([self.held[path], nodes]), send(path, self.model.device)

        def extend(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            if layer in self.cache:
                keys, values = after_past(self.cache[layer], kept, keys, values)
            self.cache[layer] = keys, values
            return keys, values

        seen_by = tree.seen_by(nodes, self.held)[:, None]
        layout = PassLayout(tree.tokens[nodes][None], tree.positions[self.held][None], seen_by)
        return forward(self.model, layout, extend, read, self.after, residual, self.last, scored)[0]


class ActivationCache:
    """Keeps the vectors of chosen nodes as the passes reach them, on the device where they arise."""

    def __init__(self, nodes: np.ndarray) -> None:
        self.nodes = np.unique(nodes)
        self.tensors: dict[object, Tensor] = {}

    def put(self, key: object, batch: np.ndarray, vectors: Tensor) -> None:
        """`vectors` is [..., batch, size]."""
        if key not in self.tensors:
            self.tensors[key] = vectors.new_empty(*vectors.shape[:-2], len(self.nodes), vectors.shape[-1])
        start, stop = self.nodes.searchsorted([batch[0], batch[-1] + 1])
        self.tensors[key][..., start:stop, :] = take(vectors, -2, batch.searchsorted(self.nodes[start:stop]))

    def hook(self, key: object, batch: np.ndarray) -> Callable[[Tensor], None]:
        return lambda vectors: self.put(key, batch, vectors)

    def put_cache(self, passes: TreeForward, batch: np.ndarray, above: int = EMBEDDINGS) -> None:
        """Keep the keys and values of the latest batch, as [2, 1, key heads, nodes, head size]."""
        for layer, pair in passes.cache.items():
            if layer > above:
                self.put(layer, batch, torch.stack(pair)[..., -len(batch) :, :])

    def index(self, nodes: np.ndarray) -> np.ndarray:
        return self.nodes.searchsorted(nodes)

    def get(self, key: object, nodes: np.ndarray) -> Tensor:
        return take(self.tensors[key], -2, self.index(nodes))
