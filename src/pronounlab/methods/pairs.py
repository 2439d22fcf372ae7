"""Define what a method needs of a task: pairs of a base and a source, as queries.

The base is the prompt that is intervened on, and the source is the prompt whose activations it gets.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.engine.tokens import Query


class EncodedPairs(NamedTuple):
    """A table of pairs as queries, with each distinct pair once."""

    bases: list[Query]
    sources: list[Query]
    rows: np.ndarray  # for each row of the table, its index in `bases` and `sources`


class PairTask(NamedTuple):
    """How to run a table of pairs, which has a `mechanism`, a `label`, a `source` and an `other_source`."""

    #: The names of the answers, in the order of each query's options.
    options: Sequence[str]
    encode: Callable[[pd.DataFrame], EncodedPairs]
    #: This gives the value of the mechanism's variable in each base, and in each source. Values are options.
    values: Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]
    #: Rows that agree in this column are not independent, so intervals resample them together.
    cluster: str
    #: These constant columns are copied to every result.
    notes: Sequence[str] = ()
