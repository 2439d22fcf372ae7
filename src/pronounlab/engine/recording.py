"""Recording runs once, and resuming them from an edit.

An edit at one layer and token cannot affect a lower layer or an earlier token. So a recording keeps the
residual stream from the site on, and the keys and values before the site in the layers above.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from torch import Tensor

from pronounlab.engine.attention import PassLayout
from pronounlab.engine.devices import send
from pronounlab.engine.forward import EMBEDDINGS, after_past, forward, hooked, log_probabilities
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.scoring import find_reads
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.models.adapter import LoadedModel

#: From the base's and the source's vectors at their sites, both [rows, width], to the base's new one.
Intervention = Callable[[Tensor, Tensor], Tensor]
#: In a pass, so many recorded keys count as one token.
KEYS_PER_TOKEN = 8


def keep_base(base: Tensor, source: Tensor) -> Tensor:
    return base


def take_source(base: Tensor, source: Tensor) -> Tensor:
    return source


def complement(swap: Intervention, base: Tensor, source: Tensor) -> Tensor:
    """The interchange of all that `swap` leaves alone."""
    return swap(source, base)


class Recording:
    """Of `bases`, to be resumed at any of `layers`, or only at EMBEDDINGS. It is made when rows are first packed."""

    def __init__(
        self, model: LoadedModel, bases: Sequence[Query], layers: Sequence[int], sources: Sequence[Query] = ()
    ) -> None:
        self.model, self.layers, self.options = model, layers, len(bases[0].options)
        self.tree = tree = PrefixTree([*(b for base in bases for b in base.branches), *(s.up_to_site for s in sources)])
        nodes = [np.unique(np.concatenate([tree.paths[branch] for branch in base.branches])) for base in bases]
        #: Each row's nodes before its site, and from its site on.
        self.prefix = Ragged.of([own[: base.site] for base, own in zip(bases, nodes, strict=True)])
        self.suffix = Ragged.of([own[base.site :] for base, own in zip(bases, nodes, strict=True)])
        self.sites, self.reads = self.suffix.values[self.suffix.starts], find_reads(tree, bases)
        self.sources = np.array([tree.paths[source.up_to_site][-1] for source in sources], int)
        self.prefixes, self.suffixes = np.unique(self.prefix.values), np.union1d(self.sources, self.suffix.values)

    def __len__(self) -> int:
        return len(self.sites)

    @property
    def nbytes(self) -> int:
        above = self.model.layers - 1 - min(self.layers)
        residuals = len(self.suffixes) * len(self.layers) + len(self.prefixes)
        return self.model.nbytes(residuals, keys=len(self.prefixes) * above)

    @cached_property
    def caches(self) -> tuple[ActivationCache, ActivationCache]:
        """The residual stream of the suffixes and sources, and the cache of the prefixes, by layer."""
        model, top = self.model, max(self.layers)
        residuals, cache, halfway = (
            ActivationCache(self.suffixes),
            ActivationCache(self.prefixes),
            ActivationCache(self.prefixes),
        )
        if top > EMBEDDINGS:
            passes = TreeForward(model, self.tree, last=top)
            for batch in passes.batches("recording"):
                hooks = {model.blocks[at]: residuals.hook(at, batch) for at in self.layers}
                with hooked(outputs=hooks), hooked(outputs={model.blocks[top]: halfway.hook(top, batch)}):
                    passes.run(batch)
                cache.put_cache(passes, batch, above=min(self.layers))
        # Above the highest layer, only the tokens before the sites are still needed.
        passes = TreeForward(model, self.tree, after=top)
        for batch in passes.batches("recording", self.prefixes):
            passes.run(batch, NOTHING, residual=halfway.get(top, batch) if top > EMBEDDINGS else None)
            cache.put_cache(passes, batch)
        return residuals, cache

    def differences(self, layer: int, rows: np.ndarray) -> Tensor:
        """[rows, width]: each source's vector at its site, less its base's."""
        residuals = self.caches[0]
        return (residuals.get(layer, self.sources[rows]).float() - residuals.get(layer, self.sites[rows]))[0]

    def batches(self, rows: np.ndarray, tokens: int | None = None) -> Iterator[tuple[np.ndarray, "PackedBatch"]]:
        """Split `rows`, which may repeat, into passes of so many `tokens`. Each comes with its indices in `rows`."""
        order = self.sites[rows].argsort(kind="stable")
        # In this order, a row brings only the keys that do not come before its neighbour's site.
        sites, firsts = np.unique(self.sites[rows[order]], return_index=True)
        nodes, owners = self.prefix.take(rows[order[firsts]])
        keys = np.bincount(firsts[owners[nodes >= np.append(0, sites)[owners]]], minlength=len(rows))
        loads = np.append(0, np.maximum(self.suffix.lengths[rows[order]], keys / KEYS_PER_TOKEN).cumsum())
        start, tokens = 0, tokens or self.model.tokens_per_batch
        while start < len(rows):
            stop = max(start + 1, int(loads.searchsorted(loads[start] + tokens, "right")) - 1)
            yield order[start:stop], PackedBatch(self, rows[order[start:stop]])
            start = stop


class PackedBatch:
    """The suffixes of some rows as one sequence. Each sees itself and its own recorded prefix.

    The rows' sites ascend in the tree, so the tokens that see a key stand together.
    """

    def __init__(self, recording: Recording, rows: np.ndarray) -> None:
        self.recording, self.model, self.rows, tree = recording, recording.model, rows, recording.tree
        # Recording happens here at the latest, so that hooks meant for resuming cannot reach it.
        self.residuals, self.cache = recording.caches
        self.nodes, self.owners = recording.suffix.take(rows)
        starts = np.append(0, recording.suffix.lengths[rows].cumsum())
        #: Where each row's site is in the sequence.
        self.sites = send(starts[:-1], self.model.device)
        past = np.unique(recording.prefix.take(np.unique(rows))[0])
        self.past = send(self.cache.index(past), self.model.device)
        seen_by = np.hstack(
            [
                starts[recording.sites[rows].searchsorted([past + 1, tree.ends[past]])],
                [np.arange(len(self.nodes)), self._find(self.owners, tree.ends[self.nodes])],
            ]
        )
        positions = tree.positions[np.concatenate([past, self.nodes])]
        self.layout = PassLayout(tree.tokens[self.nodes][None], positions[None], seen_by[:, None])

    def resume(self, layer: int, edit: Intervention | None = None) -> Tensor:
        """[rows, options] log-probabilities, from `layer` up, with `edit` applied to the sites there."""
        residual = self.residuals.get(layer, self.nodes)
        if edit is not None:
            source = self.residuals.get(layer, self.recording.sources[self.rows])[0]
            sites = self.sites.to(residual.device)
            edited = edit(residual[0].index_select(0, sites), source).to(residual)
            residual = residual.index_copy(1, sites, edited[None])
        return self.finish(layer, residual)

    def finish(self, layer: int, residual: Tensor | None) -> Tensor:
        """[rows, options] log-probabilities, if the output of `layer` is `residual`, [1, tokens, width]."""
        (nodes, tokens, options), owners = self.recording.reads.take(self.rows)
        read, rows = np.unique(self._find(owners, nodes), return_inverse=True)
        logits = forward(self.model, self.layout, self._extend, read, layer, residual, scored=tokens)[0]
        places = send(owners * self.recording.options + options, logits.device)
        scores = logits.new_zeros(len(self.rows) * self.recording.options)
        return scores.index_add(0, places, log_probabilities(logits, rows, tokens)).view(len(self.rows), -1)

    def advance(self, layer: int, residual: Tensor | None) -> Tensor:
        """The output of the block `layer`, from that of the one below."""
        outputs: list[Tensor] = []
        with hooked(outputs={self.model.blocks[layer]: outputs.append}):
            forward(self.model, self.layout, self._extend, after=layer - 1, residual=residual, last=layer)
        return outputs[0]

    def _find(self, owners: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Where each node stands, or would stand, among the tokens of its row."""
        size = len(self.recording.tree)
        return (self.owners * size + self.nodes).searchsorted(owners * size + nodes)

    def _extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return after_past(self.cache.tensors[layer], self.past, keys, values) if len(self.past) else (keys, values)


def recordings(
    model: LoadedModel,
    bases: Sequence[Query],
    layers: Sequence[int],
    sources: Sequence[Query] = (),
    share: float = 1,
) -> Iterator[tuple[np.ndarray, Recording]]:
    """Consecutive chunks of the rows, with a recording of each that fits `share` of the budget."""
    start, size, budget = 0, len(bases), model.budget * share
    while start < len(bases):
        recording = Recording(model, bases[start : start + size], layers, sources[start : start + size])
        if recording.nbytes > budget and len(recording) > 1:
            size = max(1, int(len(recording) * 0.9 * budget / recording.nbytes))
            continue
        yield start + np.arange(len(recording)), recording
        start += len(recording)
        for store in recording.caches:
            store.tensors.clear()  # the caller's loop still holds the recording while the next is made
