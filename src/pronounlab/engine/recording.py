"""Recording runs once, and resuming them from an edit.

A query is a context, the options that may follow it, and a site: the token of the context at which
the residual stream is read or edited. A row is a base query, which is edited, and perhaps a source
query, which the edit reads. The residual stream at a layer is the output of that layer's block, and
the layer EMBEDDINGS (-1) stands for the start, before any block.

An edit at one layer and token cannot affect a lower layer or an earlier token. Call a base's tokens
before its site the prefix, and those from its site on the suffix. To resume at a layer, it is
enough to have the suffix's residual stream there, and the prefix's keys and values above it:

                     prefix              suffix
    higher layers    keys and values     computed again
    the layer        -                   residual stream, edited at the site
    lower layers     -                   -

All rows' tokens stand in one prefix tree, in which a node is a token after one particular prefix.
Nodes are numbered depth first, so node n and its descendants are the nodes n, ..., ends[n] - 1.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pronounlab.engine.attention import CHUNK_LENGTHS, PassLayout
from pronounlab.engine.devices import send
from pronounlab.engine.forward import EMBEDDINGS, after_past, forward, hooked, log_probabilities
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.scoring import find_reads, sum_by_option
from pronounlab.engine.sharing import fill_from_store
from pronounlab.engine.tokens import Query
from pronounlab.engine.tree import PrefixTree
from pronounlab.engine.tree_forward import NOTHING, ActivationCache, TreeForward
from pronounlab.models.adapter import LoadedModel

#: From the base's and the source's vectors at their sites, both [rows, width], to the base's new one.
Intervention = Callable[[Tensor, Tensor], Tensor]
#: When rows are split into forward passes, so many recorded keys count as much as one new token.
KEYS_PER_TOKEN = 8
#: A recording that is too large is cut to this much of what should fit, since rows differ in size.
SAFETY_FACTOR = 0.9


def keep_base(base: Tensor, source: Tensor) -> Tensor:
    return base


def take_source(base: Tensor, source: Tensor) -> Tensor:
    return source


def complement(swap: Intervention, base: Tensor, source: Tensor) -> Tensor:
    """Interchange all that `swap` leaves alone, and keep the base's value where it would swap.

    If `swap` gives base + (source - base) P, this gives base + (source - base) (I - P).
    """
    return swap(source, base)


class Caches(NamedTuple):
    """Holds the tensors of a recording."""

    residuals: ActivationCache  # of the suffixes and the sources' sites, at each recorded layer
    keys_and_values: ActivationCache  # of the prefixes, above the lowest recorded layer


class Recording:
    """Holds what it takes to resume the `bases` at any of `layers`.

    Row i is bases[i], with the vector at the site of sources[i] if there are sources. The model
    runs only when the tensors are first needed, so `nbytes` can be asked beforehand.

    `layers` is either some blocks' numbers or [EMBEDDINGS]. In the second case no residual stream
    is kept, and the suffixes run again from their tokens.
    """

    def __init__(
        self, model: LoadedModel, bases: Sequence[Query], layers: Sequence[int], sources: Sequence[Query] = ()
    ) -> None:
        self.model = model
        self.layers = layers
        self.option_count = len(bases[0].options)

        # A branch is the context and one option, less the option's last token, which is only predicted.
        base_branches = [branch for base in bases for branch in base.branches]
        source_starts = [source.up_to_site for source in sources]
        self.tree = PrefixTree(base_branches + source_starts)
        #: For each token of each row's options: the node that predicts it, the token, and its option.
        self.reads = find_reads(self.tree, bases)

        prefixes = []
        suffixes = []
        for base in bases:
            paths = [self.tree.paths[branch] for branch in base.branches]
            nodes = np.unique(np.concatenate(paths))  # the context, and then the options' tokens
            prefixes.append(nodes[: base.site])
            suffixes.append(nodes[base.site :])
        #: Each row's nodes before its site, and from its site on.
        self.prefix = Ragged.of(prefixes)
        self.suffix = Ragged.of(suffixes)

        #: Each row's node at the base's site, and at the source's.
        self.base_sites = self.suffix.values[self.suffix.starts]
        self.source_sites = self.tree.last_nodes(source_starts)

        #: The distinct nodes whose keys and values are kept, and those whose residual stream is.
        self.prefix_nodes = np.unique(self.prefix.values)
        self.residual_nodes = np.union1d(self.source_sites, self.suffix.values)

    def __len__(self) -> int:
        return len(self.base_sites)

    @property
    def nbytes(self) -> int:
        """The memory that the recording takes while it is being made.

        That is its `Caches`, and the prefixes' residual stream at the highest recorded layer, which
        is held halfway, between the run of the lower blocks and that of the upper ones.
        """
        layers_above = self.model.layers - 1 - min(self.layers)
        kept_residuals = len(self.residual_nodes) * len(self.layers)
        halfway_residuals = len(self.prefix_nodes)
        keys = len(self.prefix_nodes) * layers_above
        return self.model.nbytes(residuals=kept_residuals + halfway_residuals, keys=keys)

    @cached_property
    def caches(self) -> Caches:
        """Keep what resuming needs. The model runs only on the nodes that a study's store cannot give."""
        caches = Caches(ActivationCache(self.residual_nodes), ActivationCache(self.prefix_nodes))
        blocks = [layer for layer in self.layers if layer > EMBEDDINGS]
        layers_above = range(min(self.layers) + 1, self.model.layers)
        nodes = fill_from_store(self.model, self.tree, caches.residuals, blocks, caches.keys_and_values, layers_above)
        halfway = None
        if blocks:
            halfway = self._record_lower_blocks(caches, nodes)
        self._record_upper_blocks(caches, np.intersect1d(nodes, self.prefix_nodes), halfway)
        return caches

    def _record_lower_blocks(self, caches: Caches, nodes: np.ndarray) -> ActivationCache:
        """Run the nodes up to the highest recorded layer, and return the prefixes' stream there."""
        blocks = self.model.blocks
        top = max(self.layers)
        halfway = ActivationCache(self.prefix_nodes)
        passes = TreeForward(self.model, self.tree, last=top)
        for batch in passes.batches("recording", nodes):
            keep_residuals = {blocks[layer]: caches.residuals.hook(layer, batch) for layer in self.layers}
            keep_halfway = {blocks[top]: halfway.hook(top, batch)}
            with hooked(outputs=keep_residuals), hooked(outputs=keep_halfway):
                passes.run(batch)
            caches.keys_and_values.put_keys_and_values(passes, batch, above=min(self.layers))
        return halfway

    def _record_upper_blocks(self, caches: Caches, nodes: np.ndarray, halfway: ActivationCache | None) -> None:
        """Run on from the highest recorded layer. Above it, only the prefixes' nodes are still needed."""
        top = max(self.layers)
        passes = TreeForward(self.model, self.tree, after=top)
        for batch in passes.batches("recording", nodes):
            passes.run(batch, read=NOTHING, residual=None if halfway is None else halfway.get(top, batch))
            caches.keys_and_values.put_keys_and_values(passes, batch)

    def differences(self, layer: int, rows: np.ndarray) -> Tensor:
        """Return [rows, width], in float32: each source's vector at its site, less its base's."""
        residuals = self.caches.residuals
        sources = residuals.get(layer, self.source_sites[rows]).float()
        bases = residuals.get(layer, self.base_sites[rows])
        return (sources - bases)[0]

    def batches(self, rows: np.ndarray, tokens: int | None = None) -> Iterator[tuple[np.ndarray, "PackedBatch"]]:
        """Split `rows`, which may repeat, into forward passes, in the order of their sites' nodes.

        A pass is a single row, or has at most so many `tokens` in its suffixes. It comes with its
        rows' indices in `rows`.
        """
        tokens = tokens or self.model.tokens_per_batch
        order = self.base_sites[rows].argsort(kind="stable")
        sorted_rows = rows[order]

        # A row's load is its suffix or the keys that it brings, whichever takes more of a pass. Keys that rows
        # share count again for each chunk that gathers them, and in full for the first row of a pass.
        suffix_lengths = self.suffix.lengths[sorted_rows]
        prefix_lengths = self.prefix.lengths[sorted_rows]
        gathered_again = prefix_lengths * suffix_lengths / max(CHUNK_LENGTHS)
        keys = np.maximum(self._count_added_keys(sorted_rows), gathered_again)
        loads = np.maximum(suffix_lengths, keys / KEYS_PER_TOKEN)
        loads_if_first = np.maximum(loads, prefix_lengths / KEYS_PER_TOKEN)
        load_up_to = loads.cumsum()

        start = 0
        while start < len(rows):
            room = tokens - loads_if_first[start]
            last_stop_that_fits = int(load_up_to.searchsorted(load_up_to[start] + room, "right"))
            stop = max(start + 1, last_stop_that_fits)
            yield order[start:stop], PackedBatch(self, sorted_rows[start:stop])
            start = stop

    def _count_added_keys(self, sorted_rows: np.ndarray) -> np.ndarray:
        """Count the nodes of each row's prefix that the rows before it have not brought already.

        The rows are sorted by their sites' nodes, which are numbered depth first. So an ancestor of
        a row's site with a lower number than the previous site is an ancestor of that one too. Of
        rows with the same site, only the first adds any.
        """
        sites, first_with_site = np.unique(self.base_sites[sorted_rows], return_index=True)
        previous_sites = np.append(0, sites[:-1])
        nodes, site_numbers = self.prefix.take(sorted_rows[first_with_site])
        is_added = nodes >= previous_sites[site_numbers]
        adding_rows = first_with_site[site_numbers[is_added]]
        return np.bincount(adding_rows, minlength=len(sorted_rows))


class PackedBatch:
    """Holds some rows' suffixes as one sequence, in which each sees itself and its recorded prefix.

    The rows must be sorted by their sites' nodes, so that the tokens that see a key stand together.
    Take the rows ABC and ABD with their site at B, and AE with its site at E:

        recorded    A
        sequence       B  C  B  D  E
        owners         0  0  1  1  2
        sites       [0, 2, 4]

    B stands twice, since each row may get another edit.
    """

    def __init__(self, recording: Recording, rows: np.ndarray) -> None:
        self.recording = recording
        self.model = recording.model
        self.rows = rows
        # Recording happens here at the latest, so that hooks meant for resuming cannot reach it.
        self.caches = recording.caches

        #: The node of each token of the sequence, and the index in `rows` of its row.
        self.nodes, self.owners = recording.suffix.take(rows)
        row_bounds = np.append(0, recording.suffix.lengths[rows].cumsum())
        #: Where each row's site is in the sequence.
        self.sites = send(row_bounds[:-1], self.model.device)

        prefix_nodes, _ = recording.prefix.take(np.unique(rows))
        past_nodes = np.unique(prefix_nodes)
        #: Where the rows' prefixes are among the recorded keys and values.
        self.past = send(self.caches.keys_and_values.index(past_nodes), self.model.device)
        self.layout = self._lay_out(past_nodes, row_bounds)

    def _lay_out(self, past_nodes: np.ndarray, row_bounds: np.ndarray) -> PassLayout:
        """Say which tokens attend to each key, as a start and a stop in the sequence, [2, 1, keys].

        The keys are those of `past_nodes`, and then the sequence's own. Row i has the tokens
        row_bounds[i]:row_bounds[i + 1].
        """
        tree = self.recording.tree

        # A past key is seen by all the tokens of the rows whose sites descend from it.
        site_nodes = self.recording.base_sites[self.rows]
        row_ranges = site_nodes.searchsorted([past_nodes + 1, tree.ends[past_nodes]])
        past_seen_by = row_bounds[row_ranges]

        # A new key is seen by its own token, and by its descendants within its row.
        after_descendants = self._find(self.owners, tree.ends[self.nodes])
        new_seen_by = np.stack([np.arange(len(self.nodes)), after_descendants])

        key_nodes = np.concatenate([past_nodes, self.nodes])
        return PassLayout(
            tokens=tree.tokens[self.nodes][None],
            positions=tree.positions[key_nodes][None],
            seen_by=np.hstack([past_seen_by, new_seen_by])[:, None],
        )

    def resume(self, layer: int, edit: Intervention | None = None) -> Tensor:
        """Apply `edit` to the sites at `layer`, and return [rows, options] log-probabilities.

        `layer` must be a recorded block, and an edit needs a recording with sources.
        """
        residuals = self.caches.residuals
        residual = residuals.get(layer, self.nodes)
        if edit is not None:
            sites = self.sites.to(residual.device)
            source = residuals.get(layer, self.recording.source_sites[self.rows])[0]
            edited = edit(residual[0].index_select(0, sites), source).to(residual)
            residual = residual.index_copy(1, sites, edited[None])
        return self.finish(layer, residual)

    def finish(self, layer: int, residual: Tensor | None) -> Tensor:
        """Run the blocks above `layer`, and return [rows, options] log-probabilities.

        An option's log-probability is the sum over its tokens, each normalised over the whole vocabulary.
        `residual` is the output of `layer`, [1, tokens, width], or None at EMBEDDINGS.
        """
        reads, owners = self.recording.reads.take(self.rows)
        predicting_nodes, tokens, options = reads
        read, logit_rows = np.unique(self._find(owners, predicting_nodes), return_inverse=True)
        logits = forward(
            self.model, self.layout, self._extend, read=read, after=layer, residual=residual, scored=tokens
        )
        token_scores = log_probabilities(logits[0], logit_rows, tokens)
        return sum_by_option(token_scores, owners, options, shape=(len(self.rows), self.recording.option_count))

    def advance(self, layer: int, residual: Tensor | None) -> Tensor:
        """Return the output of the block `layer`, [1, tokens, width], from that of the one below."""
        outputs: list[Tensor] = []
        with hooked(outputs={self.model.blocks[layer]: outputs.append}):
            forward(self.model, self.layout, self._extend, after=layer - 1, residual=residual, last=layer)
        return outputs[0]

    def _find(self, owners: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return where in the sequence each node stands, or would stand, within the row `owners[i]`.

        The sequence is sorted by row and then by node, and so by row * (nodes in the tree) + node.
        """
        tree_size = len(self.recording.tree)
        sequence_codes = self.owners * tree_size + self.nodes
        return sequence_codes.searchsorted(owners * tree_size + nodes)

    def _extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Put the prefixes' recorded keys and values at `layer` before those of the sequence."""
        if len(self.past) == 0:
            return keys, values
        return after_past(self.caches.keys_and_values.tensors[layer], self.past, keys, values)


def recordings(
    model: LoadedModel,
    bases: Sequence[Query],
    layers: Sequence[int],
    sources: Sequence[Query] = (),
    budget_fraction: float = 1,
) -> Iterator[tuple[np.ndarray, Recording]]:
    """Yield consecutive chunks of the rows, each with a recording that fits the memory budget.

    A chunk is its rows' indices in `bases`. Only `budget_fraction` of the model's budget is used,
    unless a single row needs more. Advancing the iterator empties the recording that it last gave.
    """
    budget = model.budget * budget_fraction
    chunk_size = len(bases)
    start = 0
    while start < len(bases):
        stop = start + chunk_size
        recording = Recording(model, bases[start:stop], layers, sources[start:stop])
        if recording.nbytes > budget and len(recording) > 1:
            chunk_size = max(1, int(len(recording) * SAFETY_FACTOR * budget / recording.nbytes))
            continue
        yield start + np.arange(len(recording)), recording
        start += len(recording)
        for cache in recording.caches:
            cache.tensors.clear()  # the caller's loop still holds the recording while the next is made


def from_embeddings(
    model: LoadedModel, queries: Sequence[Query], recorded: Recording | None
) -> Iterable[tuple[np.ndarray, Recording]]:
    """Return chunks of the queries' indices, each with its recording at EMBEDDINGS.

    If `recorded` is given and fits the memory budget, it serves all the queries as one chunk.
    """
    if recorded is not None and recorded.nbytes <= model.budget:
        return [(np.arange(len(queries)), recorded)]
    return recordings(model, queries, [EMBEDDINGS])
