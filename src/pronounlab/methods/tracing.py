"""The effect of patching sites from the source into the base, one site at a time.

An effect is the change in log P(source's answer) - log P(base's answer). Those are each query's first two options,
the base's first.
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

CHECKED = 15  # of each component and position: the largest estimates, which are then computed exactly
KEYS = ["component", "layer", "head", "position"]


class LocatedPairs(NamedTuple):
    """A query for each pair, or under `each` for each of its tokens."""

    bases: list[Query]
    sources: list[Query]
    pairs: np.ndarray  # ascending

    def take(self, chosen: np.ndarray) -> "LocatedPairs":
        return LocatedPairs([self.bases[at] for at in chosen], [self.sources[at] for at in chosen], self.pairs[chosen])


def trace(
    model: LoadedModel,
    locate: Callable[[Component, str | int], LocatedPairs],
    sites: Sequence[Site],
    method: TraceMethod,
) -> pd.DataFrame:
    """Give a row for each site and pair. All sites are located, and so checked, before any is patched."""
    slots: dict[tuple[Component, str | int], dict[tuple[int, int], None]] = defaultdict(dict)
    for site in sites:
        site.check(model.layers, model.heads)
        every_head = site.component in BY_HEAD and site.head is None
        heads = range(model.heads) if every_head else [site.head or 0]
        slots[site.component, site.patched_at] |= dict.fromkeys((site.layer, head) for head in heads)
    located = {key: locate(*key) for key in slots}

    if needs_float32(site.component for site in sites):
        model = in_float32(model)
    tables = []
    for (component, position), places in slots.items():
        tracer = Tracer(model, component, position, located[component, position], np.array(list(places)))
        tables.append(tracer.exact() if method == "exact" else tracer.estimated())
    return pd.concat(tables, ignore_index=True)


class Tracer:
    """One component and position. `slots` is [sites, (layer, head)].

    Up to the first token in which a pair differs, a patch changes nothing, and is not run.
    """

    def __init__(
        self, model: LoadedModel, component: Component, position: str | int, located: LocatedPairs, slots: np.ndarray
    ) -> None:
        self.model, self.component, self.position, self.located, self.slots = model, component, position, located, slots
        self.activation: Activation = "head" if component == "attention_weights" else component
        differs = [
            base.up_to_site != source.up_to_site for base, source in zip(located.bases, located.sources, strict=True)
        ]
        is_last = np.diff(located.pairs, append=-1) != 0  # which gives its pair's unpatched scores
        self.run = np.flatnonzero(is_last | differs)
        self.queries, self.layers = located.take(self.run), np.unique(slots[:, 0]).tolist()
        self.recorded: Recording | None = None

    @cached_property
    def outputs(self) -> dict[int, Tensor]:
        if self.component == "attention_weights":
            mixed = attend_as_sources(self.model, self.queries.bases, self.queries.sources)
            return {layer: mixed[layer] for layer in self.layers}
        return read_sites(self.model, self.queries.sources, self.activation, self.layers)

    def exact(self) -> pd.DataFrame:
        scores = self._patch(self.slots, np.arange(len(self.run)))
        unpatched = scores[0, np.diff(self.queries.pairs, append=-1) != 0]
        every = np.tile(unpatched[self.located.pairs, :2], (len(self.slots), 1, 1))
        every[:, self.run] = scores[1:, :, :2]
        effects = np.zeros(every.shape[:2])
        effects[:, self.run] = _margin(scores[1:]) - _margin(scores[0])
        return self._tabulate(effects, every)

    def estimated(self) -> pd.DataFrame:
        """Estimate every site's effect, pick the largest, and patch those exactly."""
        effects = np.zeros((len(self.slots), len(self.located.pairs)))
        effects[:, self.run] = self._estimate()
        scores = np.full((*effects.shape, 2), np.nan)
        for slots, chosen in self._largest(effects[:, self.run]):
            exact = self._patch(self.slots[slots], chosen)
            cells = np.ix_(slots, self.run[chosen])
            effects[cells] = _margin(exact[1:]) - _margin(exact[0])
            scores[cells] = exact[1:, :, :2]
        return self._tabulate(effects, scores)

    def _estimate(self) -> np.ndarray:
        """Give [slots, queries] effects by integrated gradients. All the queries of a pair share its passes."""
        firsts = np.flatnonzero(np.diff(self.queries.pairs, prepend=-1))
        bases = self.queries.take(firsts).bases
        tokens = np.array([base.site for base in self.queries.bases])
        offsets = Ragged.of([pair_tokens - pair_tokens[0] for pair_tokens in np.split(tokens, firsts[1:])])
        self.recorded = Recording(self.model, bases, [EMBEDDINGS])
        estimates = attribute(self.model, bases, offsets, self.activation, self.outputs, self.recorded)
        return np.asarray(estimates[np.searchsorted(self.layers, self.slots[:, 0]), self.slots[:, 1]])

    def _largest(self, estimates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Find the largest mean estimates. For each column of the map that has some, give their slots and queries."""
        columns = np.array([base.site if self.position == EACH else 0 for base in self.queries.bases])
        sizes = pd.DataFrame(estimates.T).groupby(columns).mean().abs().stack().nlargest(CHECKED)
        for column, largest in sizes.groupby(level=0):
            yield np.array(largest.index.get_level_values(1)), np.flatnonzero(columns == column)

    def _patch(self, slots: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """[no patch and then each slot, chosen queries, options]."""
        model, queries = self.model, self.queries.take(chosen)
        if self.component == "residual":
            return patch_vector(model, queries.bases, queries.sources, slots[:, 0].tolist(), unpatched=True)
        variants = np.zeros((1 + len(slots), model.layers, model.heads if self.component in BY_HEAD else 1), bool)
        variants[1 + np.arange(len(slots)), slots[:, 0], slots[:, 1]] = True
        outputs = {layer: take(own, 0, chosen) for layer, own in self.outputs.items()}
        recorded = None if self.position == EACH else self.recorded
        return replace_sites(model, queries.bases, variants, outputs, self.activation, recorded)

    def _tabulate(self, effects: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        slots, queries = np.indices(effects.shape).reshape(2, -1)
        tokens = np.array([base.site for base in self.located.bases])[queries]
        heads = pd.Series(self.slots[slots, 1], dtype="Int64")
        return pd.DataFrame(
            {
                "component": self.component,
                "layer": self.slots[slots, 0],
                "head": heads.where(np.full(len(heads), self.component in BY_HEAD)),
                "position": tokens if self.position == EACH else self.position,
                "pair": self.located.pairs[queries],
                "effect": effects.ravel(),
                "base_answer_logp": scores[..., 0].ravel(),
                "source_answer_logp": scores[..., 1].ravel(),
            }
        )


def summarise(rows: pd.DataFrame, groups: Sequence[object], seed: int) -> pd.DataFrame:
    """A row for each site, with its mean effect over the `n` pairs that have it. Intervals resample their `groups`."""
    tables = []
    for _, own in rows.groupby(["component", "position"], sort=False):
        own = own.drop_duplicates([*KEYS, "pair"])
        sites, pairs = own.drop_duplicates(KEYS), own.pair.unique()
        bootstrap = Bootstrap(np.asarray(groups)[pairs], seed)
        effect = bootstrap.estimate(bootstrap.mean(own.effect.to_numpy().reshape(len(sites), -1).T))
        how = np.where(
            own.base_answer_logp.isna().to_numpy().reshape(len(sites), -1).all(axis=1), "attribution", "exact"
        )
        tables.append(sites[KEYS].assign(**effect.named("effect"), n=len(pairs), computed=how))
    return pd.concat(tables).sort_index().reset_index(drop=True)


def _margin(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores[..., 1] - scores[..., 0])
