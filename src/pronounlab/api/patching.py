"""Activation patching: how far the answer moves when a site of the base takes the source's value."""

import warnings
from collections.abc import Iterable
from typing import Any, get_args

import pandas as pd

from pronounlab.api.checks import as_list, check_type, check_whole, is_several
from pronounlab.api.model import Model, check_model_and_pairs, check_site, warn_if_unable
from pronounlab.api.pairs import Pairs
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.maps import check_sites, tabulate_effects, trace_pairs
from pronounlab.methods.paths import choose_senders
from pronounlab.methods.sites import Component, Patch, Site, Target, TraceMethod, list_sites, needs_float32, read_target
from pronounlab.tasks.pairs.predictions import describe_agreements


def patch(
    model: Model,
    pairs: Pairs,
    sites: Site | Iterable[Site | Iterable[Site]] | None = None,
    *,
    to: str | Site | Iterable[str | Site] | None = None,
    method: TraceMethod = "exact",
    rows: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Patch each site alone from the source into the base. By default, the sites are the layers' residual streams.

    The effect is the change in log P(source_answer) - log P(base_answer), with a 95% interval over the pairs' groups.
    `attribution` estimates it, and computes the largest exactly. With `rows`, there is a row for each pair and site.
    Any component but the residual stream is patched in float32, whatever the model's precision.

    A list within the list is patched together, and always exactly. Pairs with `predicts_<name>` or `control` give
    a row for each `hypothesis`, whose effect is towards its prediction, less the effect of the control's patch.

    With `to`, a site acts only along its paths to "logits", or to a receiver such as Site(9, "query", head=9) or
    "9.9:query", while all other heads are held. A list of receivers is patched together. By default, the sites are
    then all heads below the receiver. Paths are always followed exactly, and in float32.
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    if method not in get_args(TraceMethod):
        raise InputError(f"There is no method {method!r}. Use exact or attribution.")
    target = _read_target(to)
    patches = _list_patches(model, sites, default="residual" if target is None else "head")

    float32 = target is not None or needs_float32(site.component for site in list_sites(patches))
    with model._on_pairs(pairs, float32=float32) as engine:
        if target is not None:
            patches = choose_senders(engine, patches, target)
        check_sites(engine, pairs, patches)
        for sentence in describe_agreements(pairs.predictions):
            warnings.warn(sentence, stacklevel=2)
        warn_if_unable(engine, pairs, seed)
        pair_effects = trace_pairs(engine, pairs, patches, method, averaged=not rows, to=target, effects_only=not rows)
        if rows:
            return pair_effects
        return tabulate_effects(engine, pairs, pair_effects, seed)


def _read_target(to: Any) -> Target | None:
    """Turn None, "logits", one receiver or several into the target of paths, if there is one."""
    if to is None:
        return None
    entries = as_list(to)
    for entry in entries:
        check_type(entry, str | Site, "to", "Give 'logits', or receivers such as Site(9, 'query', head=9).")
    return read_target(entries)


def _list_patches(model: Model, sites: Any, default: Component) -> list[Patch]:
    """Turn one site or several into a list of patches, whose sites the model has. None is every layer's `default`."""
    if sites is None:
        return [Site(layer, default) for layer in range(model.layers)]

    patches = [tuple(entry) if is_several(entry) else entry for entry in as_list(sites)]
    if not patches or any(patch == () for patch in patches):
        raise InputError("There is no site to patch. Give at least one in each list.")
    for patch in patches:
        for site in as_list(patch):
            check_site(model, site)
    return patches
