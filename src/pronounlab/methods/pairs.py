"""What a method needs of a task: pairs of a base and a source, as queries."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.tokens import Query


class Encoded(NamedTuple):
    """Each distinct pair once. `rows` says which of them each row of the frame is."""

    bases: list[Query]
    sources: list[Query]
    rows: np.ndarray


class PairTask(NamedTuple):
    """How to run a table of pairs, which has a `mechanism`, a `label`, a `source` and an `other_source`."""

    options: Sequence[str]
    encode: Callable[[pd.DataFrame], Encoded]
    values: Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]  # of the variable, in each base and its source
    cluster: str  # the column whose rows are not independent
    notes: Sequence[str] = ()  # constant columns that stand beside every result
