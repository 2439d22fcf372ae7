"""Draw seeded, stratified samples."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

SEED_LIMIT = 2**31


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Return the random stream of one purpose. Each has its own, so that no draw depends on which others were made."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def derive_seed(seed: int, purpose: str) -> int:
    """Draw a whole number from a purpose's stream, for what takes a seed and not a generator."""
    return int(generator(seed, purpose).integers(SEED_LIMIT))


def stratified(frame: pd.DataFrame, by: Sequence[str], rows: int | None, rng: np.random.Generator) -> pd.DataFrame:
    """Draw `rows` of the frame, as evenly as possible over the combinations of the columns `by`.

    They keep the frame's order. For None, or more rows than there are, the whole frame is returned.
    """
    if rows is None or rows >= len(frame):
        return frame
    members_by_stratum = list(frame.groupby(list(by)).indices.values())
    first_members = [members[0] for members in members_by_stratum]
    strata = frame.iloc[first_members][list(by)]
    sizes = np.array([len(members) for members in members_by_stratum])
    counts = allocate(strata, sizes, rows, rng)

    drawn = []
    for members, count in zip(members_by_stratum, counts, strict=True):
        drawn.append(rng.choice(members, count, replace=False))
    return frame.iloc[np.sort(np.concatenate(drawn))]


def allocate(strata: pd.DataFrame, sizes: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Divide `rows` among the strata, and return how many to take from each.

    `strata` has a row for each stratum and a column for each factor, and `sizes` counts each one's members.
    The counts are as equal as the sizes allow. The remainder goes, one at a time, to the stratum whose
    factor values are rarest so far, so that a sample smaller than the number of strata is balanced too.
    """
    counts = _divide_evenly(sizes, rows)
    remainder = min(rows, sizes.sum()) - counts.sum()

    can_take_one = counts < sizes
    factors = [pd.factorize(strata[column])[0] for column in strata]
    for _ in range(remainder):
        # For each stratum, count the rows so far that have its value of a factor, and sum over the factors.
        crowding = sum(np.bincount(levels, weights=counts)[levels] for levels in factors)
        tie_breaks = rng.random(len(sizes))
        rarest = np.where(can_take_one, crowding + tie_breaks, np.inf).argmin()
        counts[rarest] += 1
        can_take_one[rarest] = False
    return counts


def _divide_evenly(sizes: np.ndarray, rows: int) -> np.ndarray:
    """Give equally many rows to all strata that are not full, until too few are left for one each."""
    counts = np.zeros_like(sizes)
    while (counts < sizes).any():
        unfilled_strata = (counts < sizes).sum()
        rows_each = (rows - counts.sum()) // unfilled_strata
        if rows_each == 0:
            break
        counts = np.minimum(counts + rows_each, sizes)
    return counts
