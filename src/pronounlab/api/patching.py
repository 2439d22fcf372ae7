"""Activation patching."""

import warnings
from collections.abc import Iterable

import pandas as pd

from pronounlab.api.model import Model
from pronounlab.api.pairs import Pairs, Site
from pronounlab.errors import InputError
from pronounlab.experiments.tasks.maps import tabulate_effects, trace_pairs
from pronounlab.methods.sites import TraceMethod

USUALLY = 0.6  # the share of the bases whose own answer must lead the source's


def patch(
    model: Model,
    pairs: Pairs,
    sites: Site | Iterable[Site] | None = None,
    *,
    method: TraceMethod = "exact",
    rows: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The effect of patching each site alone from the source into the base. By default, each layer's residual stream.

    The effect is the change in log P(source_answer) - log P(base_answer), with a 95% interval over the pairs' groups.
    `attribution` estimates it, and computes the largest exactly. With `rows`, there is a row for each pair and site.
    """
    if method not in ("exact", "attribution"):
        raise InputError(f"There is no method {method!r}. Use exact or attribution.")
    listed = list(map(Site, range(model.layers)) if sites is None else [sites] if isinstance(sites, Site) else sites)
    if not listed:
        raise InputError("There is no site to patch. Give at least one.")
    traced = trace_pairs(model._engine, pairs, listed, method)
    if (share := (traced.unpatched[:, 0] > traced.unpatched[:, 1]).mean()) < USUALLY:
        message = (
            f"{model.name} prefers the base's answer for only {share:.0%} of the bases, so it may not do this task."
        )
        warnings.warn(message, stacklevel=2)
    return traced.rows if rows else tabulate_effects(model._engine, pairs, traced.rows, seed)
