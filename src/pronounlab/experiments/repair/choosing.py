"""How a repair is scored, and which of several is the best."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pronounlab.experiments.repair.settings import ADAPTERS
from pronounlab.files.artifacts import read_frame


def in_both(answers: pd.DataFrame) -> pd.Series:
    """Mark the instances on which the model gave the person's pronoun, `g`, in both orders of the sentences.

    So a model that always gives the first pronoun, or always the last, scores nothing.
    """
    return (answers.far == answers.g) & (answers.near == answers.g)


def choose(candidates: pd.DataFrame, max_perplexity_change: float) -> Any:
    """Return the index of the candidate that is most often right in `both` orders, of those that cost little.

    The cost is the `perplexity_change`. A tie goes to the cheaper one, and if all cost too much, the cheapest
    is chosen.
    """
    cheapest_first = candidates.sort_values("perplexity_change", kind="stable")
    affordable = cheapest_first[cheapest_first.perplexity_change <= max_perplexity_change]
    if affordable.empty:
        return cheapest_first.index[0]
    return affordable.both.idxmax()


def find_exported(costs: Path, weights: Sequence[Path]) -> Path:
    """Pick the file of the adapter that the table of `costs` marks as exported.

    `weights` has a file for each of the ADAPTERS, in their order.
    """
    table = read_frame(costs)
    method = table.method[table.exported].item()
    return weights[ADAPTERS.index(method)]
