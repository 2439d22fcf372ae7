"""Rows of different lengths, handled without a loop over them.

Throughout the engine, `owners` gives the row that each entry of such a flat array belongs to.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


def find_starts(lengths: np.ndarray) -> np.ndarray:
    """Return where each row starts, if rows of these lengths stand one after the other."""
    return np.asarray(lengths.cumsum() - lengths)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of all the ranges, one after the other, and which range each belongs to.

    The starts [10, 20] with the lengths [2, 3] give [10, 11, 20, 21, 22] and [0, 0, 1, 1, 1].
    """
    owners = np.repeat(np.arange(len(lengths)), lengths)
    shifts = starts - find_starts(lengths)  # from a number's place in the result to the number
    return np.arange(len(owners)) + shifts[owners], owners


class Ragged(NamedTuple):
    """Rows of different lengths, which stand one after the other along an array's last axis."""

    values: np.ndarray  # [..., all rows' entries]
    starts: np.ndarray  # [rows]
    lengths: np.ndarray  # [rows]

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> "Ragged":
        lengths = np.array([row.shape[-1] for row in rows])
        return cls(np.concatenate(rows, axis=-1), find_starts(lengths), lengths)

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where the entries of `rows` stand in `values`, and each one's index in `rows`."""
        return ranges(self.starts[rows], self.lengths[rows])

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the entries of `rows`, which may repeat, and for each its row's index in `rows`."""
        entries, owners = self.locate(rows)
        return self.values[..., entries], owners
