"""Seeded, stratified sampling."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has a stream of its own, so that no draw depends on which others were made."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def allocate(strata: pd.DataFrame, sizes: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
    """How many rows to take from each stratum, which is a row of factors with `sizes` members.

    The counts are as equal as the sizes allow. The remainder goes, one at a time, to the stratum whose
    factor values are rarest so far, so that a sample smaller than the number of strata is balanced too.
    """
    counts = np.zeros_like(sizes)
    while (unfilled := counts < sizes).any() and (share := (rows - counts.sum()) // unfilled.sum()):
        counts = np.minimum(counts + share, sizes)
    factors = [pd.factorize(strata[column])[0] for column in strata]
    for _ in range(min(rows, sizes.sum()) - counts.sum()):
        crowding = sum(np.bincount(codes, counts)[codes] for codes in factors) + rng.random(len(sizes))
        chosen = np.where(unfilled, crowding, np.inf).argmin()
        counts[chosen] += 1
        unfilled[chosen] = False
    return counts


def stratified(frame: pd.DataFrame, by: Sequence[str], rows: int | None, rng: np.random.Generator) -> pd.DataFrame:
    """`rows` of the frame, in its own order; all of them for None or more than there are."""
    if rows is None or rows >= len(frame):
        return frame
    members = list(frame.groupby(list(by)).indices.values())
    strata = frame.iloc[[group[0] for group in members]][list(by)]
    counts = allocate(strata, np.array([len(group) for group in members]), rows, rng)
    drawn = [rng.choice(group, count, replace=False) for group, count in zip(members, counts, strict=True)]
    return frame.iloc[np.sort(np.concatenate(drawn))]
