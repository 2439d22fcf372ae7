"""Activation patching: how far the answer moves when one site of the base takes the source's value."""

from collections.abc import Iterable
from typing import Any, get_args

import pandas as pd

from pronounlab.api.checks import check_type, check_whole
from pronounlab.api.model import Model, check_model_and_pairs, warn_if_unable
from pronounlab.api.pairs import Pairs
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.maps import check_sites, tabulate_effects, trace_pairs
from pronounlab.methods.sites import Site, TraceMethod, needs_float32


def patch(
    model: Model,
    pairs: Pairs,
    sites: Site | Iterable[Site] | None = None,
    *,
    method: TraceMethod = "exact",
    rows: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Patch each site alone from the source into the base. By default, the sites are the layers' residual streams.

    The effect is the change in log P(source_answer) - log P(base_answer), with a 95% interval over the pairs' groups.
    `attribution` estimates it, and computes the largest exactly. With `rows`, there is a row for each pair and site.
    Any component but the residual stream is patched in float32, whatever the model's precision.
    """
    check_model_and_pairs(model, pairs)
    check_whole(seed, "seed")
    if method not in get_args(TraceMethod):
        raise InputError(f"There is no method {method!r}. Use exact or attribution.")
    sites = _list_sites(model, sites)

    float32 = needs_float32(site.component for site in sites)
    with model._on_pairs(pairs, float32=float32) as engine:
        check_sites(engine, pairs, sites, averaged=not rows)
        warn_if_unable(engine, pairs, seed)
        pair_effects = trace_pairs(engine, pairs, sites, method)
        if rows:
            return pair_effects
        return tabulate_effects(engine, pairs, pair_effects, seed)


def _list_sites(model: Model, sites: Any) -> list[Site]:
    """Turn one site, several or None into a list of sites that the model has."""
    if sites is None:
        return [Site(layer) for layer in range(model.layers)]

    is_several = isinstance(sites, Iterable) and not isinstance(sites, str)
    listed = list(sites) if is_several else [sites]
    if not listed:
        raise InputError("There is no site to patch. Give at least one.")
    for site in listed:
        check_type(site, Site, "sites", "Give a site or a list of them, such as [Site(1), Site(2, 'head')].")
        site.check(model.layers, model.heads)
    return listed
