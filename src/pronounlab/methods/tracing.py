"""Measure the effect of patching sites from the source into the base, for each hypothesis (see `hypotheses`).

A *query* is a prompt in tokens, with its options and the index of the token to patch (`Query.site`). Its first option
is the base's answer. A *site* is a component, a layer, a position and perhaps a head. A *slot* is a layer and a head,
and the head is 0 for a component that has none. A pair's *donors* are the prompts that are patched into its base: the
source, and then any control.

The method `exact` runs every patch. `attribution` estimates them all from gradients, and runs only the largest.
Sites that are patched together are always run.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from pronounlab.engine.attribution import attribute
from pronounlab.engine.devices import take
from pronounlab.engine.donors import record_with_donors
from pronounlab.engine.forward import EMBEDDINGS
from pronounlab.engine.ragged import Ragged
from pronounlab.engine.recording import Recording
from pronounlab.engine.replacing import replace_sites
from pronounlab.engine.sites import Activation, attend_as_sources, read_replacements
from pronounlab.engine.together import Write, attend_after_writes, write_together
from pronounlab.engine.tokens import Query
from pronounlab.engine.widening import in_float32
from pronounlab.methods.hypotheses import ANSWER, effect
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.patching import patch_vector
from pronounlab.methods.sites import BY_HEAD, EACH, Component, Patch, Site, TraceMethod, list_sites, needs_float32
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track

#: Under `attribution`, so many of the largest estimates of each component, position and hypothesis are patched exactly.
CHECKED = 15
#: So many patches of several sites share a recording and an unpatched run. All their vectors are in memory at once.
JOINT_PATCHES = 16
#: The columns that name a site.
SITE_COLUMNS = ["component", "layer", "head", "position"]

#: For each hypothesis, [pairs]: the index of its prediction among the pair's options. One of them is ANSWER.
Predictions = Mapping[str, np.ndarray]
#: A component and a position.
Group = tuple[Component, str | int]


class LocatedPairs(NamedTuple):
    """Pairs as queries, in which `donors[0][i]` is patched into `bases[i]`, and in another run any `donors[1][i]`.

    A pair has one such entry, or one for every token under the position `each`.
    """

    bases: list[Query]
    donors: list[list[Query]]  # the sources, and perhaps the controls
    pairs: np.ndarray  # the pair that each query belongs to, in ascending order
    columns: np.ndarray  # the column of the map that each query belongs to, counted from 0
    names: Sequence[str] = ()  # the columns' names, unless they go by their numbers, which are indices of tokens

    def take(self, chosen: np.ndarray) -> "LocatedPairs":
        bases = [self.bases[index] for index in chosen]
        donors = [[queries[index] for index in chosen] for queries in self.donors]
        return LocatedPairs(bases, donors, self.pairs[chosen], self.columns[chosen], self.names)

    @property
    def is_last_of_pair(self) -> np.ndarray:
        return np.asarray(np.diff(self.pairs, append=-1) != 0)


class Runs:
    """Every base query with each of its donors, in the order of pair, donor and token.

    A base's runs stand close together, so that one recording of it serves them all. A *row* is a pair and a donor.
    """

    def __init__(self, located: LocatedPairs) -> None:
        donor_count = len(located.donors)
        rows = located.pairs * donor_count + np.arange(donor_count)[:, None]  # [donors, queries]
        order = rows.ravel().argsort(kind="stable")
        donors, queries = np.unravel_index(order, rows.shape)

        self.bases = [located.bases[query] for query in queries]
        self.donors = [located.donors[donor][query] for donor, query in zip(donors, queries, strict=True)]
        #: The run of each donor and query, [donors, queries].
        self.numbers = order.argsort().reshape(rows.shape)

        #: Each row's first run, and the indices of the tokens that the row patches in its base.
        self.firsts = np.flatnonzero(np.diff(rows.ravel()[order], prepend=-1))
        tokens = np.array([base.site for base in self.bases])
        self.tokens = Ragged.of(np.split(tokens, self.firsts[1:]))

    @property
    def row_bases(self) -> list[Query]:
        return [self.bases[run] for run in self.firsts]

    @property
    def row_donors(self) -> list[Query]:
        return [self.donors[run] for run in self.firsts]


def trace(
    model: LoadedModel,
    locate: Callable[[Component, str | int], LocatedPairs],
    patches: Sequence[Patch],
    method: TraceMethod,
    predictions: Predictions,
) -> pd.DataFrame:
    """Give a row for each patch, hypothesis and pair, with its effect.

    `locate` gives the pairs' queries for a component and a position. All sites are located, and so checked,
    before any is patched. If any sites are patched together, the column `together` names them.
    """
    sites = list_sites(patches)
    located = {group: locate(*group) for group in group_sites(model, sites)}
    if needs_float32(site.component for site in sites):
        model = in_float32(model)

    tables = []
    for step in track(plan_steps(model, patches), "sites"):
        if isinstance(step, SingleSites):
            tracer = Tracer(model, *step.group, located[step.group], step.slots, predictions)
            tables.append(tracer.exact() if method == "exact" else tracer.estimated())
        else:
            tables += _patch_together(model, located, step, predictions)
    return pd.concat(tables, ignore_index=True)


class SingleSites(NamedTuple):
    """Sites of one component and position, of which each is patched alone."""

    group: Group
    slots: np.ndarray  # [slots, (layer, head)]


def plan_steps(model: LoadedModel, patches: Sequence[Patch]) -> list[SingleSites | list[list[Site]]]:
    """List the distinct patches in order, in steps that share passes: single sites, or some lists of sites."""
    steps: list[SingleSites | list[list[Site]]] = []
    for is_alone, stretch in groupby(dict.fromkeys(patches), key=lambda patch: isinstance(patch, Site)):
        if is_alone:
            steps += [SingleSites(group, slots) for group, slots in group_sites(model, list_sites(stretch)).items()]
        else:
            joint = [list_sites([patch]) for patch in stretch]
            steps += [joint[start : start + JOINT_PATCHES] for start in range(0, len(joint), JOINT_PATCHES)]
    return steps


def group_sites(model: LoadedModel, sites: Sequence[Site]) -> dict[Group, np.ndarray]:
    """Check the sites, and give each component and position its distinct slots in order, [slots, (layer, head)]."""
    groups: dict[Group, list[tuple[int, int]]] = defaultdict(list)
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


def mark_slots(model: LoadedModel, component: Component, slots: np.ndarray) -> np.ndarray:
    """Give [slots, layers, heads], true at each slot's place. A component without heads counts as one head."""
    head_count = model.heads if component in BY_HEAD else 1
    marks = np.zeros((len(slots), model.layers, head_count), bool)
    marks[np.arange(len(slots)), slots[:, 0], slots[:, 1]] = True
    return marks


def after_no_patch(marks: np.ndarray) -> np.ndarray:
    """Put a variant that patches nothing before the [variants, layers, heads] marks."""
    return np.concatenate([np.zeros_like(marks[:1]), marks])


class Tracer:
    """The patches of one component at one position, for some `slots`, [slots, (layer, head)].

    Before the first token in which a pair differs, a patch changes nothing. So of all the `located` queries, only
    the `active` ones are run. The others have an effect of 0.
    """

    def __init__(
        self,
        model: LoadedModel,
        component: Component,
        position: str | int,
        located: LocatedPairs,
        slots: np.ndarray,
        predictions: Predictions,
    ) -> None:
        self.model = model
        self.component = component
        self.position = position
        self.activation = _activation(component)
        self.predictions = predictions
        self.predicted = np.stack(list(predictions.values()))  # [hypotheses, pairs]

        self.slots = slots
        self.slot_layers = slots[:, 0]
        self.slot_heads = slots[:, 1]
        self.layers = np.unique(self.slot_layers).tolist()

        # A pair's last query is always run, since it gives the pair's unpatched scores.
        all_sides = zip(located.bases, *located.donors, strict=True)
        differs = [len({query.up_to_site for query in queries}) > 1 for queries in all_sides]
        self.located = located
        self.active_indices = np.flatnonzero(located.is_last_of_pair | differs)
        self.active = located.take(self.active_indices)
        self.runs = Runs(self.active)

    @cached_property
    def recorded(self) -> Recording:
        """The recording of each row's base, with the row's donor as its source."""
        return Recording(self.model, self.runs.row_bases, [EMBEDDINGS], self.runs.row_donors)

    @cached_property
    def replacements(self) -> dict[int, Tensor]:
        """The activations that a patch writes at each layer, with a row for each run.

        They are the donor's. For `attention_weights` they are the heads' outputs softmax(q_donor K_donor^T) V_base.
        """
        if self.component == "attention_weights":
            outputs = attend_as_sources(self.model, self.runs.bases, self.runs.donors)
            return {layer: outputs[layer] for layer in self.layers}
        shared = None if self.position == EACH else record_with_donors(self.recorded, self.activation, self.layers)
        return shared or read_replacements(self.model, self.runs.bases, self.runs.donors, self.activation, self.layers)

    def exact(self) -> pd.DataFrame:
        """Patch every slot in every query."""
        every_active = np.arange(len(self.active_indices))
        unpatched, patched = self._patch(self.slots, every_active)

        changes = self._no_changes()
        changes[..., self.active_indices] = measure_changes(patched, unpatched, self.predicted[:, self.active.pairs])

        # A query that is not run has its pair's unpatched scores.
        unpatched_by_pair = unpatched[0, self.active.is_last_of_pair]
        scores = np.tile(unpatched_by_pair[self.located.pairs], (len(self.slots), 1, 1))
        scores[:, self.active_indices] = patched[:, 0]
        return self._tabulate(changes, scores)

    def estimated(self) -> pd.DataFrame:
        """Estimate every site's effect, and patch the largest exactly. The others' log-probabilities are NaN."""
        option_count = len(self.located.bases[0].options)
        scores = np.full((len(self.slots), len(self.located.pairs), option_count), np.nan)
        changes = self._no_changes()

        estimates = self._estimate_changes()
        changes[..., self.active_indices] = estimates
        for slot_indices, chosen in self._pick_largest(_less_control(estimates)):
            unpatched, patched = self._patch(self.slots[slot_indices], chosen)
            slots, queries = np.ix_(slot_indices, self.active_indices[chosen])
            predicted = self.predicted[:, self.active.pairs[chosen]]
            changes[..., slots, queries] = measure_changes(patched, unpatched, predicted)
            scores[slots, queries] = patched[:, 0]
        return self._tabulate(changes, scores)

    def _no_changes(self) -> np.ndarray:
        """Give zeros in the shape of what `measure_changes` gives, for all slots and queries."""
        return np.zeros((len(self.located.donors), len(self.predicted), len(self.slots), len(self.located.pairs)))

    def _estimate_changes(self) -> np.ndarray:
        """Give [donors, hypotheses, slots, active queries] changes by integrated gradients (Hanna et al., 2024).

        An estimate is (the donor's activation - the base's) . the margin's mean gradient, at a few points on the
        line from the base's activation towards the donor's. All these layers, heads and tokens move together.

        All the runs of a row share its passes. The row's first run stands for them, with each one's token as an
        offset from its own.
        """
        bases = self.runs.row_bases
        tokens = self.runs.tokens
        first_tokens = np.repeat(tokens.values[tokens.starts], tokens.lengths)
        offsets = tokens._replace(values=tokens.values - first_tokens)
        targets = np.repeat(self.predicted, len(self.located.donors), axis=1)

        estimates = attribute(self.model, bases, offsets, self.activation, self.replacements, targets, self.recorded)
        layer_indices = np.searchsorted(self.layers, self.slot_layers)
        by_slot = estimates[:, layer_indices, self.slot_heads]  # [hypotheses, slots, runs]
        return np.stack([by_slot[..., runs] for runs in self.runs.numbers])

    def _pick_largest(self, estimates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Find the CHECKED cells of each map with the largest absolute mean, from [hypotheses, slots, active queries].

        A hypothesis's map has a row for each slot. It has a column for each token under `each`, and otherwise one.
        A cell's mean counts the zeros of the queries that are not active, as in `summarise`. For each column with
        such cells, this yields the indices of their slots and of the column's active queries.
        """
        column_sizes = np.bincount(self.located.columns)
        slots_by_column: dict[int, set[int]] = defaultdict(set)
        # A hypothesis that always predicts the base's answer has no effect to check.
        for effects in estimates[self.predicted.any(axis=1)]:
            sums = pd.DataFrame(effects.T).groupby(self.active.columns).sum()  # [columns, slots]
            means = sums.div(column_sizes[sums.index], axis="index")
            for column, slot in means.abs().stack().nlargest(CHECKED).index:
                slots_by_column[column].add(slot)
        for column, slots in slots_by_column.items():
            yield np.array(sorted(slots)), np.flatnonzero(self.active.columns == column)

    def _patch(self, slots: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the `chosen` active queries with each donor, and return the options' log-probabilities.

        They are [donors, chosen, options] without a patch, and [slots, donors, chosen, options] with each slot's.
        """
        runs = self.runs.numbers[:, chosen].T.ravel()
        bases = [self.runs.bases[run] for run in runs]
        if self.component == "residual":
            donors = [self.runs.donors[run] for run in runs]
            scores = patch_vector(self.model, bases, donors, slots[:, 0].tolist(), unpatched=True)
        else:
            # The first variant patches nothing, and each other one patches one slot.
            variants = after_no_patch(mark_slots(self.model, self.component, slots))
            replacements = {layer: take(vectors, 0, runs) for layer, vectors in self.replacements.items()}
            # Under `each`, the recording is of the rows' first runs, and not of the chosen ones.
            recorded = None if self.position == EACH else self.recorded
            scores = replace_sites(self.model, bases, variants, replacements, self.activation, recorded)
        return by_donor(scores, len(self.located.donors))

    def _tabulate(self, changes: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """Give a row for each hypothesis, slot and query. Named columns of the map come in their order."""
        located = self.located
        order = located.columns.argsort(kind="stable") if located.names else np.arange(len(located.pairs))
        columns = np.tile(located.columns[order], len(self.slots))
        heads = pd.Series(self.slot_heads.repeat(len(order)), dtype="Int64")
        if self.component not in BY_HEAD:
            heads[:] = pd.NA
        sites = {
            "component": self.component,
            "layer": self.slot_layers.repeat(len(order)),
            "head": heads,
            "position": np.array(located.names)[columns] if located.names else columns,
        }
        return tabulate_pairs(sites, located.pairs[order], changes[..., order], scores[:, order], self.predictions)


def _patch_together(
    model: LoadedModel,
    located: Mapping[Group, LocatedPairs],
    patches: Sequence[Sequence[Site]],
    predictions: Predictions,
) -> list[pd.DataFrame]:
    """Patch all of a patch's sites in one run. Each patch gets a table, with a row for each hypothesis and pair."""
    any_located = next(iter(located.values()))
    writes = [_list_writes(model, located, sites) for sites in patches]
    scores = write_together(model, Runs(any_located).row_bases, writes)
    unpatched, patched = by_donor(scores, len(any_located.donors))

    pairs = np.unique(any_located.pairs)
    tables = []
    for sites, one_patch in zip(patches, patched[:, None], strict=True):
        changes = measure_changes(one_patch, unpatched, np.stack(list(predictions.values())))
        tables.append(
            tabulate_pairs(describe_together(sites, len(pairs)), pairs, changes, one_patch[:, 0], predictions)
        )
    return tables


def _list_writes(model: LoadedModel, located: Mapping[Group, LocatedPairs], sites: Sequence[Site]) -> list[Write]:
    """Turn sites into writes of what the donors have there when nothing is patched."""
    writes = []
    weights = []
    for (component, position), slots in group_sites(model, sites).items():
        runs = Runs(located[component, position])
        heads_by_layer = mark_slots(model, component, slots).max(axis=0)
        layers = np.unique(slots[:, 0]).tolist()
        if component == "attention_weights":
            weights += [(layer, heads_by_layer[layer], runs) for layer in layers]
            continue
        for layer, vectors in read_replacements(model, runs.bases, runs.donors, component, layers).items():
            writes.append(Write(component, layer, heads_by_layer[layer], runs.tokens, vectors))

    # A donor's weights fall on the values that all lower patches leave, so the layers are taken in turn.
    for layer, heads, runs in sorted(weights, key=lambda entry: entry[0]):
        vectors = attend_after_writes(model, runs.row_bases, runs.row_donors, writes, layer, runs.tokens)
        writes.insert(0, Write("head", layer, heads, runs.tokens, vectors))  # a patch of the head's output overrides it
    return writes


def describe_together(sites: Sequence[Site], rows: int) -> dict[str, Any]:
    """Give the SITE_COLUMNS, which are empty where the sites differ, and `together`, which names every site."""

    def common(values: list[Any], dtype: str) -> pd.Series:
        value = values[0] if len(set(values)) == 1 else None
        return pd.Series([value] * rows, dtype=dtype)

    names = [f"{site.component} {site.slot} at {site.patched_at}" for site in sites]
    return {
        "component": common([site.component for site in sites], "object"),
        "layer": common([site.layer for site in sites], "Int64"),
        "head": common([site.head for site in sites], "Int64"),
        "position": common([site.patched_at for site in sites], "object"),
        "together": " + ".join(names),
    }


def _activation(component: Component) -> Activation:
    """Name what a patch overwrites. Patching a head's attention weights comes down to replacing its output."""
    return "head" if component == "attention_weights" else component


def by_donor(scores: np.ndarray, donors: int) -> tuple[np.ndarray, np.ndarray]:
    """Part [1 + slots, queries * donors, options] scores, of which the first are unpatched.

    The results are [donors, queries, options] and [slots, donors, queries, options].
    """
    parted = scores.reshape(len(scores), -1, donors, scores.shape[-1]).swapaxes(1, 2)
    return parted[0], parted[1:]


def measure_changes(patched: np.ndarray, unpatched: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Give the *changes*, [donors, hypotheses, slots, queries]: each donor's effect against no patch.

    The scores are as `by_donor` gives them, and `predicted` is [hypotheses, queries].
    """
    changes = np.stack([effect(patched, unpatched, indices) for indices in predicted])
    return np.moveaxis(changes, 2, 0)


def _less_control(changes: np.ndarray) -> np.ndarray:
    """Give the effects from [donors, ...] changes: the source's, less any control's."""
    return np.asarray(changes[0] - changes[1:].sum(axis=0))


def tabulate_pairs(
    sites: Mapping[str, Any], pairs: np.ndarray, changes: np.ndarray, scores: np.ndarray, predictions: Predictions
) -> pd.DataFrame:
    """Give a row for each hypothesis, slot and query, from their changes and the source's [slots, queries, options].

    `sites` has the columns that name each slot and query, and `pairs` has each query's pair.
    """
    queries = np.arange(len(pairs))
    effects = _less_control(changes)
    has_control = len(changes) > 1
    tables = []
    for number, (name, predicted) in enumerate(predictions.items()):
        columns = {
            **sites,
            "hypothesis": name,
            "pair": np.tile(pairs, len(scores)),
            "effect": effects[number].ravel(),
            "base_answer_logp": scores[..., 0].ravel(),
            "source_answer_logp": scores[:, queries, predictions[ANSWER][pairs]].ravel(),
            "prediction_logp": scores[:, queries, predicted[pairs]].ravel(),
        }
        if has_control:
            columns["effect_control"] = changes[1, number].ravel()
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def summarise(rows: pd.DataFrame, groups: Sequence[object], seed: int) -> pd.DataFrame:
    """Reduce the rows of `trace` to one for each patch and hypothesis, with the mean effect over its `n` pairs.

    `groups[pair]` names a pair's cluster, and the 95% intervals come from resampling whole clusters. `computed` says
    whether the effect is `exact`, or estimated by `attribution`.
    """
    keys = [column for column in (*SITE_COLUMNS, "together", "to", "hypothesis") if column in rows]
    # A token can be asked for twice: by its index or name, and under `each`.
    rows = rows.drop_duplicates([*keys, "pair"])
    by_cell = rows.groupby(keys, sort=False, dropna=False)
    rows = rows.assign(cell=by_cell.ngroup(), n=by_cell.pair.transform("size")).sort_values(["cell", "pair"])

    tables = []
    for _, position_rows in rows.groupby(["position", "n"], sort=False, dropna=False):
        cells = position_rows.drop_duplicates("cell").set_index("cell")[keys]
        pairs = position_rows.pair.unique()
        shape = (len(cells), len(pairs))

        bootstrap = Bootstrap(np.asarray(groups)[pairs], seed)
        effects = position_rows.effect.to_numpy().reshape(shape)
        columns = bootstrap.estimate(bootstrap.mean(effects.T)).named("effect")
        if "effect_control" in rows:
            columns["effect_control"] = position_rows.effect_control.to_numpy().reshape(shape).mean(axis=1)

        lacks_scores = np.zeros(shape, bool)  # paths, which are always exact, may come without scores
        if "base_answer_logp" in rows:
            lacks_scores = position_rows.base_answer_logp.isna().to_numpy().reshape(shape)
        computed = np.where(lacks_scores.all(axis=1), "attribution", "exact")
        tables.append(cells.assign(**columns, n=len(pairs), computed=computed))
    return pd.concat(tables).sort_index().reset_index(drop=True)
