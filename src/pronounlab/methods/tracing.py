"""The effect of patching sites from the source into the base, one site at a time.

An effect is the change in log P(source's answer) - log P(base's answer). Those are each query's first two options,
the base's first.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.sites import BY_HEAD, EACH, Component, Site, TraceMethod
from pronounlab.models.adapter import Model

CHECKED = 15  # of each component and position: the largest estimates, which are then computed exactly
KEYS = ["component", "layer", "head", "position"]


class Located(NamedTuple):
    """A query for each pair, or under `each` for each of its tokens."""

    bases: list[Query]
    sources: list[Query]
    pairs: np.ndarray  # ascending

    def take(self, chosen: np.ndarray) -> "Located":
        return Located([self.bases[at] for at in chosen], [self.sources[at] for at in chosen], self.pairs[chosen])


class Traced(NamedTuple):
    rows: pd.DataFrame  # for each site and pair
    unpatched: np.ndarray  # [pairs, options]


def trace(
    model: Model, locate: Callable[[Component, str | int], Located], sites: Iterable[Site], method: TraceMethod
) -> Traced:
    """All sites are located, and so checked, before any is patched."""
    slots: dict[tuple[Component, str | int], dict[tuple[int, int], None]] = defaultdict(dict)
    for site in sites:
        site.check(model.layers, model.heads)
        heads = [site.head or 0] if site.head is not None or site.component not in BY_HEAD else range(model.heads)
        slots[site.component, site.position] |= dict.fromkeys((site.layer, head) for head in heads)
    tracers = [Tracer(model, *key, locate(*key), np.array(list(own))) for key, own in slots.items()]
    found = []
    while tracers:  # each lets its recording go
        tracer = tracers.pop(0)
        found.append(tracer.exact() if method == "exact" else tracer.estimated())
    return Traced(pd.concat([own.rows for own in found], ignore_index=True), found[0].unpatched)


class Tracer:
    """One component and position. `slots` is [sites, (layer, head)].

    Up to the first token in which a pair differs, a patch changes nothing, and is not run.
    """

    def __init__(
        self, model: Model, component: Component, position: str | int, located: Located, slots: np.ndarray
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

    def exact(self) -> Traced:
        scores = self._patch(self.slots, np.arange(len(self.run)))
        unpatched = scores[0, np.diff(self.queries.pairs, append=-1) != 0]
        every = np.tile(unpatched[self.located.pairs, :2], (len(self.slots), 1, 1))
        every[:, self.run] = scores[1:, :, :2]
        effects = np.zeros(every.shape[:2])
        effects[:, self.run] = _margin(scores[1:]) - _margin(scores[0])
        return Traced(self._tabulate(effects, every), unpatched)

    def estimated(self) -> Traced:
        firsts = np.flatnonzero(np.diff(self.queries.pairs, prepend=-1))
        tokens, bases = np.array([base.site for base in self.queries.bases]), self.queries.take(firsts).bases
        offsets = Ragged.of([own - own[0] for own in np.split(tokens, firsts[1:])])
        self.recorded = Recording(self.model, bases, [EMBEDDINGS])
        estimates, unpatched = attribute(self.model, bases, offsets, self.activation, self.outputs, self.recorded)
        effects = np.zeros((len(self.slots), len(self.located.pairs)))
        effects[:, self.run] = estimates[np.searchsorted(self.layers, self.slots[:, 0]), self.slots[:, 1]]
        scores, columns = np.full((*effects.shape, 2), np.nan), tokens * (self.position == EACH)
        sizes = pd.DataFrame(effects[:, self.run].T).groupby(columns).mean().abs().stack().nlargest(CHECKED)
        for column, own in sizes.groupby(level=0):
            slots, chosen = np.array(own.index.get_level_values(1)), np.flatnonzero(columns == column)
            exact, cells = self._patch(self.slots[slots], chosen), np.ix_(slots, self.run[chosen])
            effects[cells], scores[cells] = _margin(exact[1:]) - _margin(exact[0]), exact[1:, :, :2]
        return Traced(self._tabulate(effects, scores), unpatched)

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
