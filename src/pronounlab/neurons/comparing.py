"""Masked rewrites beside unmasked ones."""

from collections.abc import Callable

import pandas as pd


def compare(
    masked: pd.DataFrame, unmasked: pd.DataFrame, judge: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Means for each kept label and target, beside the unmasked ones for that target."""
    groups = judge(masked).groupby([masked.keep, masked.target], sort=False)
    baseline = judge(unmasked).groupby(unmasked.target).mean().add_prefix("unmasked_")
    return groups.size().to_frame("n").join(groups.mean()).reset_index().join(baseline, on="target")
