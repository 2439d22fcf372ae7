"""Rows of different lengths, handled without a loop over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


def ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all the ranges, one after the other, and which range each belongs to."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners], owners


class Ragged(NamedTuple):
    values: np.ndarray  # [..., all rows' entries]
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> "Ragged":
        lengths = np.array([row.shape[-1] for row in rows])
        return cls(np.concatenate(rows, axis=-1), lengths.cumsum() - lengths, lengths)

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries of `rows`, which may repeat, and for each its row's index in `rows`."""
        entries, owners = ranges(self.starts[rows], self.lengths[rows])
        return self.values[..., entries], owners
