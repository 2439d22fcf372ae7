"""Measure the effect of the paths from senders to a target, for each hypothesis (Wang et al., 2022).

A *sender* is a site that takes the donor's value, while every other head is held at its value in the base. The
*target* is the logits, or some *receivers*: heads' queries, keys or values, which alone are then patched into the base.
The other terms are those of `tracing`.

Only heads carry anything between tokens, and they are held. So a path begins and ends at one token.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from torch import nn

from pronounlab.engine.devices import take
from pronounlab.engine.forward import only_logits_of
from pronounlab.engine.paths import Receivers, Senders, follow_paths
from pronounlab.engine.sites import Activation, read_sites
from pronounlab.engine.widening import in_float32
from pronounlab.errors import InputError
from pronounlab.methods.sites import (
    EACH,
    HEAD_INPUTS,
    LOGITS,
    SENDERS,
    Component,
    Patch,
    Site,
    Target,
    list_sites,
    name_target,
)
from pronounlab.methods.tracing import (
    Group,
    LocatedPairs,
    Predictions,
    Runs,
    SingleSites,
    Tracer,
    after_no_patch,
    by_donor,
    describe_together,
    group_sites,
    mark_slots,
    measure_changes,
    plan_steps,
    tabulate_pairs,
)
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track


def trace_paths(
    model: LoadedModel,
    locate: Callable[[Component, str | int], LocatedPairs],
    patches: Sequence[Patch],
    target: Target,
    predictions: Predictions,
    effects_only: bool = False,
) -> pd.DataFrame:
    """Give the rows of `tracing.trace`, with the effects of the paths from each patch, and the target under `to`.

    With `effects_only`, the rows have no log-probabilities, which can save a third of the work.
    """
    patches = choose_senders(model, patches, target)
    located = {group: locate(*group) for group in group_sites(model, list_sites(patches))}
    if target == LOGITS:
        _check_last_tokens(located)
    receivers = _mark_receivers(model, target)
    model = in_float32(model)

    with _among_answers(model, located) if effects_only else nullcontext(located) as scored:
        rows = _send(model, scored, patches, receivers, predictions)
    rows.insert(rows.columns.get_loc("hypothesis"), "to", name_target(target))
    return rows.drop(columns=rows.filter(like="_logp").columns) if effects_only else rows


@contextmanager
def _among_answers(model: LoadedModel, located: dict[Group, LocatedPairs]) -> Iterator[dict[Group, LocatedPairs]]:
    """Compute the answers' logits alone, if each is one token, and yield the pairs with their options renumbered.

    An effect is then made of differences between logits at one token, from which the rest of the vocabulary cancels.
    """
    options = {option for pairs in located.values() for base in pairs.bases for option in base.options}
    has_plain_head = isinstance(model.network.get_output_embeddings(), nn.Linear)  # an adapter may wrap it
    if not has_plain_head or any(len(option) > 1 for option in options):
        yield located
        return

    numbers = {option: (number,) for number, option in enumerate(sorted(options))}
    renumbered = {}
    for group, pairs in located.items():
        bases = [base._replace(options=tuple(numbers[option] for option in base.options)) for base in pairs.bases]
        renumbered[group] = pairs._replace(bases=bases)
    with only_logits_of(model, np.array([token for (token,) in numbers])):
        yield renumbered


def _send(
    model: LoadedModel,
    located: Mapping[Group, LocatedPairs],
    patches: Sequence[Patch],
    receivers: Sequence[Receivers],
    predictions: Predictions,
) -> pd.DataFrame:
    """Follow the paths from each patch in turn, and give a row for each patch, hypothesis and pair."""
    tables = []
    for step in track(plan_steps(model, patches), "senders"):
        if isinstance(step, SingleSites):
            tracer = _PathTracer(receivers, model, *step.group, located[step.group], step.slots, predictions)
            tables.append(tracer.exact())
        else:
            tables += [_send_together(model, located, sites, receivers, predictions) for sites in step]
    return pd.concat(tables, ignore_index=True)


def choose_senders(model: LoadedModel, patches: Sequence[Patch], target: Target) -> list[Patch]:
    """Give the patches from which paths lead to the target, and refuse senders and receivers that no path joins.

    Single sites in every layer of the model stand for those below the highest receiver. A sender that has no
    position takes the receivers'.
    """
    for sender in list_sites(patches):
        if sender.component not in SENDERS:
            raise InputError(f"A path cannot begin at `{sender.component}`. Use one of: {', '.join(SENDERS)}.")
    chosen = list(patches)
    if not isinstance(target, str):
        _check_receivers(model, target)
        chosen = [_at_receivers(patch, target) for patch in _keep_below(model, patches, target)]

    for patch in chosen:
        positions = {sender.patched_at for sender in list_sites([patch])}
        if not isinstance(patch, Site) and (len(positions) > 1 or EACH in positions):
            raise InputError(f"Senders that are patched together need one position, and it cannot be `{EACH}`.")
    return chosen


def _check_receivers(model: LoadedModel, receivers: Sequence[Site]) -> None:
    for receiver in receivers:
        receiver.check(model.layers, model.heads)
        if receiver.component not in HEAD_INPUTS:
            raise InputError(
                f"A path cannot end at `{receiver.component}`. Use `{LOGITS}`, or one of a head's inputs: "
                f"{', '.join(HEAD_INPUTS)}."
            )


def _keep_below(model: LoadedModel, patches: Sequence[Patch], receivers: tuple[Site, ...]) -> list[Patch]:
    """Give the patches whose senders lie below a receiver. Any other is refused, unless every layer was asked for."""
    top = max(receiver.layer for receiver in receivers)
    if top == 0:
        raise InputError(f"No sender lies below the receiver {name_target(receivers)}. Choose one above layer 0.")

    kept = list(patches)
    if len({patch.layer for patch in patches if isinstance(patch, Site)}) == model.layers:
        kept = [patch for patch in patches if not isinstance(patch, Site) or patch.layer < top]
    for sender in list_sites(kept):
        if sender.layer >= top:
            raise InputError(
                f"The receiver {name_target(receivers)} is not above the sender {sender.component} {sender.slot}, so "
                f"no path joins them. Choose senders below layer {top}, or a higher receiver."
            )
    return kept


def _at_receivers(patch: Patch, receivers: Sequence[Site]) -> Patch:
    """Give the patch with its senders at the receivers' position, if these name one."""
    if not isinstance(patch, Site):
        return tuple(list_sites(_at_receivers(sender, receivers) for sender in patch))
    positions = list(dict.fromkeys(site.position for site in [patch, *receivers] if site.position is not None))
    if len(positions) > 1:
        raise InputError(
            f"No path joins the positions {positions[0]!r} and {positions[1]!r}: the heads, which alone carry anything "
            "between tokens, are held. Give senders and receivers one position. For what a head reads at a word, "
            "follow the paths into its key or value at that word."
        )
    return replace(patch, position=positions[0]) if positions else patch


def _check_last_tokens(located: Mapping[Group, LocatedPairs]) -> None:
    for (_, position), pairs in located.items():
        if any(base.site != len(base.context) - 1 for base in pairs.bases):
            raise InputError(
                f"Paths reach the logits only from the last token, and not from the position {position!r}. Use `last`, "
                "or follow the paths into a head's key or value."
            )


def _mark_receivers(model: LoadedModel, target: Target) -> list[Receivers]:
    """Give the engine's receivers, of which the logits have none."""
    if isinstance(target, str):
        return []
    receivers = []
    for (component, _), slots in group_sites(model, target).items():
        marks = mark_slots(model, component, slots).max(axis=0)
        for layer in np.unique(slots[:, 0]).tolist():
            receivers.append(Receivers(cast(Activation, component), layer, marks[layer]))
    return receivers


class _PathTracer(Tracer):
    """A `Tracer` whose patches act only along the paths to the `receivers`, or without any to the logits."""

    def __init__(self, receivers: Sequence[Receivers], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.receivers = receivers

    def _patch(self, slots: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        runs = self.runs.numbers[:, chosen].T.ravel()
        marks = after_no_patch(mark_slots(self.model, self.component, slots))
        vectors = {layer: take(replacements, 0, runs) for layer, replacements in self.replacements.items()}
        bases = [self.runs.bases[run] for run in runs]
        # Under `each`, the recording is of the rows' first runs, and not of the chosen ones.
        recorded = None if self.position == EACH else self.recorded
        scores = follow_paths(self.model, bases, [Senders(self.activation, marks, vectors)], self.receivers, recorded)
        return by_donor(scores, len(self.located.donors))


def _send_together(
    model: LoadedModel,
    located: Mapping[Group, LocatedPairs],
    sites: Sequence[Site],
    receivers: Sequence[Receivers],
    predictions: Predictions,
) -> pd.DataFrame:
    """Replace all these senders in one held run, and give a row for each hypothesis and pair."""
    pairs = located[sites[0].component, sites[0].patched_at]
    runs = Runs(pairs)
    senders = []
    for (component, _), slots in group_sites(model, sites).items():
        activation = cast(Activation, component)
        marks = mark_slots(model, component, slots).max(axis=0, keepdims=True)
        vectors = read_sites(model, runs.donors, activation, np.unique(slots[:, 0]).tolist())
        senders.append(Senders(activation, after_no_patch(marks), vectors))

    unpatched, patched = by_donor(follow_paths(model, runs.bases, senders, receivers), len(pairs.donors))
    changes = measure_changes(patched, unpatched, np.stack(list(predictions.values())))
    return tabulate_pairs(describe_together(sites, len(pairs.pairs)), pairs.pairs, changes, patched[:, 0], predictions)
