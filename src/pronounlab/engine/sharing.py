"""Filling a recording from the store that a study's jobs share, and adding to the store what it lacks.

A node of a prefix tree can have two entries in the store: its keys and values, and its residual stream. Each has all
the model's layers, so that it serves a job at any layer. An entry's id is a hash of all tokens up to the node. So two
jobs share whatever their rows have in common, however each has drawn, ordered or divided them.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import send, take
from pronounlab.engine.forward import after_past, forward, hooked, only_tokens
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import ActivationCache
from pronounlab.files.store import Store
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress

#: A job that waits for others looks again after so many seconds.
POLL_SECONDS = 0.25
#: It does so for at most so many seconds, since the job that it waits for may hang.
LONGEST_WAIT = 600.0


def fill_from_store(
    model: LoadedModel,
    tree: PrefixTree,
    streams: ActivationCache,
    stream_layers: Sequence[int],
    keys: ActivationCache | None = None,
    key_layers: Sequence[int] = (),
) -> np.ndarray:
    """Fill the caches of the residual `streams` and of the `keys` and values, at these layers, by way of the store.

    The result is the nodes that the caller must still run, with their ancestors. Those are all nodes if the model
    has no store, and otherwise none, unless the store is full or slow.
    """
    store = model.store
    if store is None:
        return np.arange(len(tree))
    if keys is None:
        keys = ActivationCache(np.empty(0, int))
    stream_ids, key_ids = _hash_prefixes(tree, store.key)
    filling = _Filling(
        model,
        tree,
        streams=_Entries(model, store, stream_ids, streams, stream_layers),
        keys=_Entries(model, store, key_ids, keys, key_layers),
    )
    return filling.fill()


def _hash_prefixes(tree: PrefixTree, key: str) -> np.ndarray:
    """Return [2, nodes]: two ids for each node, which depend on the key and on every token up to the node."""
    path = [key.encode()]  # the key, and then the hash of each node on the way to the latest
    digests = []
    for token, position in zip(tree.tokens.tolist(), tree.positions.tolist(), strict=True):
        digest = blake2b(path[position] + token.to_bytes(4), digest_size=16).digest()
        path[position + 1 :] = [digest]
        digests.append(digest)
    return np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2).T


class _Entries:
    """One kind of entry for a tree's nodes, and the cache that wants some of them at some layers."""

    def __init__(
        self, model: LoadedModel, store: Store, ids: np.ndarray, cache: ActivationCache, layers: Sequence[int]
    ) -> None:
        self.model = model
        self.store = store
        self.ids = ids
        self.cache = cache
        self.layers = layers
        #: For each of the tree's nodes, whether the cache is for it, and whether the cache still lacks it.
        self.is_wanted = np.zeros(len(ids), bool)
        self.is_wanted[cache.nodes] = True
        self.is_lacking = self.is_wanted & (len(layers) > 0)

    def lacking(self, nodes: np.ndarray) -> np.ndarray:
        return np.asarray(nodes[self.is_lacking[nodes]])

    def unstored(self, nodes: np.ndarray) -> np.ndarray:
        """Return those of the nodes that the store should get. A job at the last layer needs no keys, but others do."""
        wanted = nodes[self.is_wanted[nodes]]
        return np.asarray(wanted[self.is_lacking[wanted] | ~self.store.has(self.ids[wanted])])

    def read(self, nodes: np.ndarray) -> None:
        """Fill in those of the nodes that the store has."""
        lacking = self.lacking(nodes)
        for indices, by_layer in self.store.read(self.ids[lacking], self.layers):
            self._put(lacking[indices], by_layer)

    def add(self, nodes: np.ndarray, by_layer: dict[int, np.ndarray]) -> None:
        """Fill in nodes that have just run, and store them. Each of the model's layers has [nodes, ...] vectors."""
        if len(nodes):
            self._put(nodes, by_layer)
            self.store.write(self.ids[nodes], [by_layer[layer] for layer in range(self.model.layers)])

    def _put(self, nodes: np.ndarray, by_layer: dict[int, np.ndarray]) -> None:
        for layer in self.layers:
            device = next(self.model.block(layer).parameters()).device
            self.cache.fill(layer, nodes, _from_array(by_layer[layer], device))
        self.is_lacking[nodes] = False


class _Filling:
    """Fills both caches, a batch of the tree's nodes at a time. Jobs that run at once divide the batches."""

    def __init__(self, model: LoadedModel, tree: PrefixTree, streams: _Entries, keys: _Entries) -> None:
        self.model = model
        self.tree = tree
        self.streams = streams
        self.keys = keys
        self.store = streams.store

    def fill(self) -> np.ndarray:
        """Read or run all that the caches lack. If the store takes no more, return the nodes still to be run."""
        nodes = np.arange(len(self.tree))
        self._read(nodes)
        lacking = self._lacking(nodes)
        progress = Progress("recording", len(lacking))
        waited_seconds = 0.0
        while len(lacking) and not self.store.is_read_only:
            for batch in self._batches(lacking):
                if self.store.is_read_only:
                    break
                self._fill_batch(batch)
                progress.advance(len(batch) - len(self._lacking(batch)))
            lacking = self._lacking(lacking)
            if len(lacking) and not self.store.is_read_only:  # other jobs are running them
                time.sleep(POLL_SECONDS)
                waited_seconds += POLL_SECONDS
                if waited_seconds > LONGEST_WAIT:
                    self.store.stop_writing("another job has kept it waiting")
        return self.tree.with_ancestors(lacking)

    def _batches(self, lacking: np.ndarray) -> Iterator[np.ndarray]:
        """Split the nodes so that each part fits a pass, even if all the ancestors that it brings must run too."""
        involved = self.tree.with_ancestors(lacking)
        pass_numbers = involved.searchsorted(lacking) // self.model.tokens_per_batch
        yield from np.split(lacking, np.flatnonzero(np.diff(pass_numbers)) + 1)

    def _fill_batch(self, batch: np.ndarray) -> None:
        """Read what others have stored meanwhile, and run the nodes that no other job is running."""
        with self.store.claim(self.streams.ids[batch]) as granted:
            self._read(batch)
            targets = self._lacking(batch[granted])
            if len(targets):
                self._run(targets)

    def _lacking(self, nodes: np.ndarray) -> np.ndarray:
        return np.union1d(self.streams.lacking(nodes), self.keys.lacking(nodes))

    def _read(self, nodes: np.ndarray) -> None:
        self.store.refresh()
        self.streams.read(nodes)
        self.keys.read(nodes)

    @torch.no_grad()
    def _run(self, targets: np.ndarray) -> None:
        """Run the targets through all blocks, with those of their ancestors whose keys and values are not stored."""
        model = self.model
        tree = self.tree
        involved = tree.with_ancestors(targets)
        ancestors = np.setdiff1d(involved, targets)
        past = _Entries(model, self.store, self.keys.ids, ActivationCache(ancestors), range(model.layers))
        past.read(ancestors)
        past_nodes = np.setdiff1d(ancestors, past.lacking(ancestors))
        past_places = send(past.cache.index(past_nodes), model.device)
        nodes = np.setdiff1d(involved, past_nodes)

        stream_nodes = self.streams.unstored(nodes)
        stream_places = nodes.searchsorted(stream_nodes)
        key_nodes = self.keys.unstored(nodes)
        key_places = nodes.searchsorted(key_nodes)
        new_streams: dict[int, np.ndarray] = {}
        new_keys: dict[int, np.ndarray] = {}

        def keep_stream(layer: int, stream: Tensor) -> None:
            new_streams[layer] = _to_array(take(stream, -2, stream_places))

        def extend(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            new_keys[layer] = _to_array(take(torch.stack([keys, values]), -2, key_places))
            if len(past_nodes) == 0:
                return keys, values
            return after_past(past.cache.tensors[layer], past_places, keys, values)

        layout = PassLayout.of_nodes(tree, nodes, key_nodes=np.concatenate([past_nodes, nodes]))
        hooks = {block: partial(keep_stream, layer) for layer, block in enumerate(model.blocks)}
        started = time.monotonic()
        with hooked(outputs=hooks), only_tokens(model, stream_places, len(nodes)):
            forward(model, layout, extend)
        computed = time.monotonic()  # on a GPU too, since the hooks wait for their vectors

        self.streams.add(stream_nodes, new_streams)
        self.keys.add(key_nodes, new_keys)
        self.store.compare_speeds(computing_seconds=computed - started, writing_seconds=time.monotonic() - computed)


def _to_array(vectors: Tensor) -> np.ndarray:
    """Turn [..., nodes, size] into [nodes, ..., size] on the host. numpy has no bfloat16, so int16 holds its bits."""
    if vectors.dtype == torch.bfloat16:
        vectors = vectors.view(torch.int16)
    return vectors.movedim(-2, 0).cpu().numpy()


def _from_array(array: np.ndarray, device: torch.device) -> Tensor:
    """Undo `_to_array`."""
    vectors = torch.from_numpy(array).to(device).movedim(0, -2)
    return vectors.view(torch.bfloat16) if vectors.dtype == torch.int16 else vectors
