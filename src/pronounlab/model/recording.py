"""Recording runs once, and resuming them from an edit.

An edit at one layer and token cannot affect a lower layer or an earlier token. So a recording keeps the
residual stream from the site on, and the keys and values before the site in the layers above.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pronounlab.model.anatomy import Model
from pronounlab.model.forward import EMBEDDINGS, Layout, forward, hooked, log_probabilities
from pronounlab.model.scoring import Reads
from pronounlab.model.tokens import Query
from pronounlab.model.tree import Tree
from pronounlab.model.walk import NOTHING, Shelf, Walk

#: From the base's and the source's vectors at their sites, both [rows, width], to the base's new one.
Edit = Callable[[Tensor, Tensor], Tensor]


def keep_base(base: Tensor, source: Tensor) -> Tensor:
    return base


def take_source(base: Tensor, source: Tensor) -> Tensor:
    return source


class Row(NamedTuple):
    prefix: np.ndarray  # the nodes before the site
    suffix: np.ndarray  # the site, and the nodes after it
    reads: Reads


class Recording:
    """Of `bases`, to be resumed at any of `layers`. The model first runs when rows are packed."""

    def __init__(
        self, model: Model, bases: Sequence[Query], layers: Sequence[int], sources: Sequence[Query] = ()
    ) -> None:
        self.model, self.layers, self.options = model, layers, len(bases[0].options)
        self.tree = tree = Tree([*(b for base in bases for b in base.branches), *(s.up_to_site for s in sources)])
        self.rows = []
        for base in bases:
            nodes = np.unique(np.concatenate([tree.paths[branch] for branch in base.branches]))
            self.rows.append(Row(nodes[: base.site], nodes[base.site :], Reads.of(tree, base)))
        self.sources = np.array([tree.paths[source.up_to_site][-1] for source in sources], int)
        self.prefixes = np.unique(np.concatenate([row.prefix for row in self.rows]))
        self.suffixes = np.unique(np.concatenate([self.sources, *(row.suffix for row in self.rows)]))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        above = self.model.layers - 1 - min(self.layers)
        residuals = len(self.suffixes) * len(self.layers) + len(self.prefixes)
        return self.model.nbytes(residuals, keys=len(self.prefixes) * above)

    @cached_property
    def shelves(self) -> tuple[Shelf, Shelf]:
        """The residual stream of the suffixes and sources, and the cache of the prefixes, by layer."""
        model, top = self.model, max(self.layers)
        residuals, cache, halfway = Shelf(self.suffixes), Shelf(self.prefixes), Shelf(self.prefixes)
        if top > EMBEDDINGS:
            walk = Walk(model, self.tree, last=top)
            for batch in walk.batches("recording"):
                hooks = {model.blocks[at]: residuals.hook(at, batch) for at in self.layers if at > EMBEDDINGS}
                with hooked(outputs=hooks), hooked(outputs={model.blocks[top]: halfway.hook(top, batch)}):
                    walk.run(batch)
                cache.put_cache(walk, batch, above=min(self.layers))
        # Above the highest layer, only the tokens before the sites are still needed.
        walk = Walk(model, self.tree, after=top)
        for batch in walk.batches("recording", self.prefixes):
            walk.run(batch, NOTHING, residual=halfway.get(top, batch) if top > EMBEDDINGS else None)
            cache.put_cache(walk, batch)
        return residuals, cache

    def pack(self, rows: np.ndarray) -> "Pack":
        return Pack(self, rows)

    def packs(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, "Pack"]]:
        """Split `rows`, which may repeat, into forward passes. Each comes with its indices in `rows`."""
        # Neighbours in the tree share most of their prefixes.
        order = np.argsort([self.rows[row].suffix[0] for row in rows], kind="stable")
        start, tokens = 0, 0
        keys: set[int] = set()
        for index, row in enumerate(self.rows[row] for row in rows[order]):
            tokens += len(row.suffix)
            keys.update(row.prefix.tolist())
            # Every token is compared with every key of its pass, so the keys are limited as well.
            if index > start and max(tokens, len(keys) // 2) > self.model.batch_size:
                yield order[start:index], self.pack(rows[order[start:index]])
                start, tokens, keys = index, len(row.suffix), set(row.prefix.tolist())
        if len(rows):
            yield order[start:], self.pack(rows[order[start:]])


class Pack:
    """The suffixes of some rows as one sequence. Each sees itself and its own recorded prefix."""

    def __init__(self, recording: Recording, rows: np.ndarray) -> None:
        self.recording, self.rows = recording, rows
        # Recording happens here at the latest, so that hooks meant for resuming cannot reach it.
        self.residuals, self.cache = recording.shelves
        tree, members = recording.tree, [recording.rows[row] for row in rows]
        lengths = [len(row.suffix) for row in members]
        owner = np.repeat(np.arange(len(rows)), lengths)
        #: Where each row's site is in the sequence.
        self.sites = np.cumsum([0, *lengths[:-1]])
        self.nodes = np.concatenate([row.suffix for row in members])
        self.past = np.unique(np.concatenate([row.prefix for row in members]))
        keys = np.concatenate([self.past, self.nodes])
        own = np.hstack([self.past < self.nodes[self.sites][owner, None], owner == owner[:, None]])
        visible = tree.sees(self.nodes, keys) & own
        self.layout = Layout(tree.tokens[self.nodes][None], tree.positions[keys][None], visible[None])
        reads = [
            row.reads._replace(nodes=site + row.suffix.searchsorted(row.reads.nodes))
            for site, row in zip(self.sites, members, strict=True)
        ]
        self.reads = Reads.join(reads, recording.options)

    def resume(self, layer: int, edit: Edit | None = None) -> Tensor:
        """[rows, options] log-probabilities, from `layer` up, with `edit` applied to the sites there."""
        model, residuals, cache = self.recording.model, self.residuals, self.cache
        residual = residuals.get(layer, self.nodes) if layer > EMBEDDINGS else None
        if residual is not None and edit is not None:
            source = residuals.get(layer, self.recording.sources[self.rows])[0]
            residual[0, self.sites] = edit(residual[0, self.sites], source).to(residual)
        past = torch.as_tensor(cache.index(self.past), device=model.device)

        def extend(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            if not len(past):
                return keys, values
            past_keys, past_values = cache.tensors[layer].index_select(-2, past.to(keys.device))
            return torch.cat([past_keys, keys], dim=2), torch.cat([past_values, values], dim=2)

        read, rows = np.unique(self.reads.nodes, return_inverse=True)
        logits = forward(model, self.layout, extend, read, layer, residual, scored=self.reads.tokens)[0]
        scores = logits.new_zeros(len(self.rows) * self.recording.options)
        options = torch.as_tensor(self.reads.options, device=scores.device)
        scores = scores.index_add(0, options, log_probabilities(logits, rows, self.reads.tokens))
        return scores.view(len(self.rows), -1)


def recordings(
    model: Model,
    bases: Sequence[Query],
    layers: Sequence[int],
    sources: Sequence[Query] = (),
    share: float = 1,
) -> Iterator[tuple[np.ndarray, Recording]]:
    """Consecutive stretches of the rows, with a recording of each that fits `share` of the budget."""
    start, size, budget = 0, len(bases), model.budget * share
    while start < len(bases):
        recording = Recording(model, bases[start : start + size], layers, sources[start : start + size])
        if recording.nbytes > budget and len(recording) > 1:
            size = max(1, int(len(recording) * 0.9 * budget / recording.nbytes))
            continue
        yield start + np.arange(len(recording)), recording
        start += len(recording)
        for shelf in recording.shelves:
            shelf.tensors.clear()  # the caller's loop still holds the recording while the next is made
