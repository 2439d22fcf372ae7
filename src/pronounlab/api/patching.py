"""Activation patching."""

from collections.abc import Iterable
from typing import Any, get_args

import pandas as pd

from pronounlab.api.checks import check_type, check_whole
from pronounlab.api.model import Model, check_model_and_pairs, warn_if_unable
from pronounlab.api.pairs import Pairs, Site
from pronounlab.errors import InputError
from pronounlab.experiments.tracing.maps import check_sites, tabulate_effects, trace_pairs
from pronounlab.methods.sites import TraceMethod, needs_float32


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
    listed = _list_sites(model, sites)
    with model._on_pairs(pairs, float32=needs_float32(site.component for site in listed)) as engine:
        check_sites(engine, pairs, listed, averaged=not rows)
        warn_if_unable(engine, pairs, seed)
        traced = trace_pairs(engine, pairs, listed, method)
        return traced if rows else tabulate_effects(engine, pairs, traced, seed)


def _list_sites(model: Model, sites: Any) -> list[Site]:
    if sites is None:
        return [Site(layer) for layer in range(model.layers)]
    listed = list(sites) if isinstance(sites, Iterable) and not isinstance(sites, str) else [sites]
    if not listed:
        raise InputError("There is no site to patch. Give at least one.")
    for site in listed:
        check_type(site, Site, "sites", "Give a site or a list of them, such as [Site(1), Site(2, 'head')].")
        site.check(model.layers, model.heads)
    return listed
