"""Activation patching: how far the answer moves when a site of the base takes the source's value."""

import warnings
from collections.abc import Iterable
from typing import Any, get_args

import pandas as pd

from pronounlab.api.checks import check_type, check_whole
from pronounlab.api.model import Model, check_model_and_pairs, warn_if_unable
from pronounlab.api.pairs import Pairs
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.maps import check_sites, tabulate_effects, trace_pairs
from pronounlab.methods.sites import Patch, Site, TraceMethod, list_sites, needs_float32
from pronounlab.tasks.pairs.predictions import describe_agreements


def patch(
    model: Model,
    pairs: Pairs,
    sites: Site | Iterable[Site | Iterable[Site]] | None = None,
    *,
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
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    if method not in get_args(TraceMethod):
        raise InputError(f"There is no method {method!r}. Use exact or attribution.")
    patches = _list_patches(model, sites)

    float32 = needs_float32(site.component for site in list_sites(patches))
    with model._on_pairs(pairs, float32=float32) as engine:
        check_sites(engine, pairs, patches)
        for sentence in describe_agreements(pairs.predictions):
            warnings.warn(sentence, stacklevel=2)
        warn_if_unable(engine, pairs, seed)
        pair_effects = trace_pairs(engine, pairs, patches, method, averaged=not rows)
        if rows:
            return pair_effects
        return tabulate_effects(engine, pairs, pair_effects, seed)


def _list_patches(model: Model, sites: Any) -> list[Patch]:
    """Turn one site, several or None into a list of patches, whose sites the model has."""
    if sites is None:
        return [Site(layer) for layer in range(model.layers)]

    entries = list(sites) if _is_several(sites) else [sites]
    patches = [tuple(entry) if _is_several(entry) else entry for entry in entries]
    if not patches or any(patch == () for patch in patches):
        raise InputError("There is no site to patch. Give at least one in each list.")
    for patch in patches:
        for site in patch if isinstance(patch, tuple) else [patch]:
            check_type(site, Site, "sites", "Give a site or a list of them, such as [Site(1), Site(2, 'head')].")
            site.check(model.layers, model.heads)
    return patches


def _is_several(sites: Any) -> bool:
    return isinstance(sites, Iterable) and not isinstance(sites, str)
