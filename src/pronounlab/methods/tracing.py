"""Measure the effect of patching sites from the source into the base, one site at a time.

    margin = log P(the source's answer) - log P(the base's answer)
    effect = the margin with the patch - the margin without it

A *query* is a prompt in tokens, with its options and the index of the token to patch (`Query.site`). The two answers
above are its first two options, the base's first. A *site* is a component, a layer, a position and perhaps a head.
A *slot* is a layer and a head, and the head is 0 for a component that has none.

The method `exact` runs every patch. `attribution` estimates them all from gradients, and runs only the largest.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from pronounlab.engine.attribution import attribute
from pronounlab.engine.devices import take
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.recording import Recording
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import Activation, attend_as_sources, read_sites
from pronounlab.engine.tokens import Query
from pronounlab.engine.widening import in_float32
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.sites import BY_HEAD, EACH, Component, Site, TraceMethod, needs_float32
from pronounlab.models.adapter import LoadedModel

#: Under `attribution`, so many of the largest estimates of each component and position are patched exactly.
CHECKED = 15
#: The columns that name a site.
SITE_COLUMNS = ["component", "layer", "head", "position"]


class LocatedPairs(NamedTuple):
    """Pairs as queries, in which `sources[i]` is patched into `bases[i]`.

    A pair has one such entry, or one for every token under the position `each`.
    """

    bases: list[Query]
    sources: list[Query]
    pairs: np.ndarray  # the pair that each query belongs to, in ascending order

    def take(self, chosen: np.ndarray) -> "LocatedPairs":
        bases = [self.bases[index] for index in chosen]
        sources = [self.sources[index] for index in chosen]
        return LocatedPairs(bases, sources, self.pairs[chosen])

    @property
    def tokens(self) -> np.ndarray:
        """The index of the token that each query patches in its base."""
        return np.array([base.site for base in self.bases])

    @property
    def is_first_of_pair(self) -> np.ndarray:
        return np.asarray(np.diff(self.pairs, prepend=-1) != 0)

    @property
    def is_last_of_pair(self) -> np.ndarray:
        return np.asarray(np.diff(self.pairs, append=-1) != 0)


def trace(
    model: LoadedModel,
    locate: Callable[[Component, str | int], LocatedPairs],
    sites: Sequence[Site],
    method: TraceMethod,
) -> pd.DataFrame:
    """Give a row for each site and pair, with the effect of that patch.

    `locate` gives the pairs' queries for a component and a position. All sites are located, and so checked,
    before any is patched.
    """
    slots_by_group = _group_sites(model, sites)
    located = {group: locate(*group) for group in slots_by_group}

    if needs_float32(site.component for site in sites):
        model = in_float32(model)
    tables = []
    for (component, position), slots in slots_by_group.items():
        tracer = Tracer(model, component, position, located[component, position], slots)
        tables.append(tracer.exact() if method == "exact" else tracer.estimated())
    return pd.concat(tables, ignore_index=True)


def _group_sites(model: LoadedModel, sites: Sequence[Site]) -> dict[tuple[Component, str | int], np.ndarray]:
    """Check the sites, and give each component and position its distinct slots in order, [slots, (layer, head)]."""
    groups: dict[tuple[Component, str | int], list[tuple[int, int]]] = defaultdict(list)
    for site in sites:
        site.check(model.layers, model.heads)
        if site.head is not None:
            heads = [site.head]
        elif site.component in BY_HEAD:
            heads = list(range(model.heads))
        else:
            heads = [0]
        groups[site.component, site.patched_at] += [(site.layer, head) for head in heads]
    return {group: np.array(list(dict.fromkeys(slots))) for group, slots in groups.items()}


class Tracer:
    """The patches of one component at one position, for some `slots`, [slots, (layer, head)].

    Before the first token in which a pair differs, a patch changes nothing. So of all the `located` queries, only
    the `active` ones are run. The others have an effect of 0.
    """

    def __init__(
        self, model: LoadedModel, component: Component, position: str | int, located: LocatedPairs, slots: np.ndarray
    ) -> None:
        self.model = model
        self.component = component
        self.position = position
        # Patching a head's attention weights comes down to replacing its output.
        self.activation: Activation = "head" if component == "attention_weights" else component

        self.slots = slots
        self.slot_layers = slots[:, 0]
        self.slot_heads = slots[:, 1]
        self.layers = np.unique(self.slot_layers).tolist()

        # A pair's last query is always run, since it gives the pair's unpatched scores.
        both_sides = zip(located.bases, located.sources, strict=True)
        differs = [base.up_to_site != source.up_to_site for base, source in both_sides]
        self.located = located
        self.active_indices = np.flatnonzero(located.is_last_of_pair | differs)
        self.active = located.take(self.active_indices)

        self.recorded: Recording | None = None  # the bases, once an estimate has recorded them

    @cached_property
    def replacements(self) -> dict[int, Tensor]:
        """The activations that a patch writes at each layer, with a row for each active query.

        They are the source's. For `attention_weights` they are the heads' outputs softmax(q_source K_source^T) V_base.
        """
        if self.component == "attention_weights":
            outputs = attend_as_sources(self.model, self.active.bases, self.active.sources)
            return {layer: outputs[layer] for layer in self.layers}
        return read_sites(self.model, self.active.sources, self.activation, self.layers)

    def exact(self) -> pd.DataFrame:
        """Patch every slot in every query."""
        every_active = np.arange(len(self.active_indices))
        unpatched, patched = self._patch(self.slots, every_active)

        effects = np.zeros((len(self.slots), len(self.located.pairs)))
        effects[:, self.active_indices] = _margin(patched) - _margin(unpatched)

        # A query that is not run has its pair's unpatched scores.
        unpatched_by_pair = unpatched[self.active.is_last_of_pair]
        scores = np.tile(unpatched_by_pair[self.located.pairs], (len(self.slots), 1, 1))
        scores[:, self.active_indices] = patched
        return self._tabulate(effects, scores)

    def estimated(self) -> pd.DataFrame:
        """Estimate every site's effect, and patch the largest exactly. The others' log-probabilities are NaN."""
        effects = np.zeros((len(self.slots), len(self.located.pairs)))
        scores = np.full((*effects.shape, 2), np.nan)

        effects[:, self.active_indices] = self._estimate_effects()
        for slot_indices, chosen in self._pick_largest(effects[:, self.active_indices]):
            unpatched, patched = self._patch(self.slots[slot_indices], chosen)
            cells = np.ix_(slot_indices, self.active_indices[chosen])
            effects[cells] = _margin(patched) - _margin(unpatched)
            scores[cells] = patched
        return self._tabulate(effects, scores)

    def _estimate_effects(self) -> np.ndarray:
        """Give [slots, active queries] effects by integrated gradients (Hanna et al., 2024).

        An estimate is (the source's activation - the base's) . the margin's mean gradient, at a few points on the
        line from the base's activation towards the source's. All these layers, heads and tokens move together.

        All the queries of a pair share its passes. The pair's first query stands for them, with each one's token
        as an offset from its own.
        """
        first_queries = np.flatnonzero(self.active.is_first_of_pair)
        bases = self.active.take(first_queries).bases
        tokens_by_pair = np.split(self.active.tokens, first_queries[1:])
        offsets = Ragged.of([tokens - tokens[0] for tokens in tokens_by_pair])

        self.recorded = Recording(self.model, bases, [EMBEDDINGS])
        estimates = attribute(self.model, bases, offsets, self.activation, self.replacements, self.recorded)
        layer_indices = np.searchsorted(self.layers, self.slot_layers)
        return np.asarray(estimates[layer_indices, self.slot_heads])

    def _pick_largest(self, estimates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Find the CHECKED cells of the map with the largest absolute mean, from [slots, active queries] estimates.

        The map has a row for each slot. It has a column for each token under `each`, and otherwise one. A cell's mean
        counts the zeros of the queries that are not active, as in `summarise`. For each column
        with such cells, this yields the indices of their slots and of the column's active queries.
        """
        all_columns = self.located.tokens if self.position == EACH else np.zeros(len(self.located.pairs), int)
        query_columns = all_columns[self.active_indices]
        sums = pd.DataFrame(estimates.T).groupby(query_columns).sum()  # [columns, slots]
        means = sums.div(np.bincount(all_columns)[sums.index], axis="index")
        largest = means.abs().stack().nlargest(CHECKED)  # indexed by column and slot
        for column, cells in largest.groupby(level=0):
            slot_indices = np.array(cells.index.get_level_values(1))
            yield slot_indices, np.flatnonzero(query_columns == column)

    def _patch(self, slots: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the `chosen` active queries, and return the two answers' log-probabilities.

        They are [chosen, 2] without a patch, and [slots, chosen, 2] with each slot's.
        """
        queries = self.active.take(chosen)
        layers, heads = slots.T
        if self.component == "residual":
            scores = patch_vector(self.model, queries.bases, queries.sources, layers.tolist(), unpatched=True)
        else:
            # The first variant patches nothing, and each other one patches one slot.
            head_count = self.model.heads if self.component in BY_HEAD else 1
            variants = np.zeros((1 + len(slots), self.model.layers, head_count), bool)
            variants[1 + np.arange(len(slots)), layers, heads] = True
            replacements = {layer: take(vectors, 0, chosen) for layer, vectors in self.replacements.items()}
            # Under `each`, the recording is of the pairs' first queries, and not of the chosen ones.
            recorded = None if self.position == EACH else self.recorded
            scores = replace_sites(self.model, queries.bases, variants, replacements, self.activation, recorded)
        return scores[0, :, :2], scores[1:, :, :2]

    def _tabulate(self, effects: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """Give a row for each slot and query, from [slots, queries] effects and [slots, queries, 2] scores."""
        row_slots, row_queries = np.indices(effects.shape).reshape(2, -1)
        heads = pd.Series(self.slot_heads[row_slots], dtype="Int64")
        if self.component not in BY_HEAD:
            heads[:] = pd.NA
        return pd.DataFrame(
            {
                "component": self.component,
                "layer": self.slot_layers[row_slots],
                "head": heads,
                "position": self.located.tokens[row_queries] if self.position == EACH else self.position,
                "pair": self.located.pairs[row_queries],
                "effect": effects.ravel(),
                "base_answer_logp": scores[..., 0].ravel(),
                "source_answer_logp": scores[..., 1].ravel(),
            }
        )


def _margin(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores[..., 1] - scores[..., 0])


def summarise(rows: pd.DataFrame, groups: Sequence[object], seed: int) -> pd.DataFrame:
    """Reduce the rows of `trace` to one for each site, with its mean effect over the `n` pairs that have that site.

    `groups[pair]` names a pair's cluster, and the 95% intervals come from resampling whole clusters. `computed` says
    whether the effect is `exact`, or estimated by `attribution`.
    """
    tables = []
    for _, position_rows in rows.groupby(["component", "position"], sort=False):
        # A token can be asked for twice: by its index, and under `each`.
        distinct_rows = position_rows.drop_duplicates([*SITE_COLUMNS, "pair"])
        sites = distinct_rows.drop_duplicates(SITE_COLUMNS)[SITE_COLUMNS]
        pairs = distinct_rows.pair.unique()

        effects = distinct_rows.effect.to_numpy().reshape(len(sites), -1)  # [sites, pairs]
        bootstrap = Bootstrap(np.asarray(groups)[pairs], seed)
        effect = bootstrap.estimate(bootstrap.mean(effects.T))

        lacks_scores = distinct_rows.base_answer_logp.isna().to_numpy().reshape(len(sites), -1)
        computed = np.where(lacks_scores.all(axis=1), "attribution", "exact")
        tables.append(sites.assign(**effect.named("effect"), n=len(pairs), computed=computed))
    return pd.concat(tables).sort_index().reset_index(drop=True)
