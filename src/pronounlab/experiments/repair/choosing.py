"""Which of several repairs is the best."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pronounlab.experiments.repair.settings import ADAPTERS
from pronounlab.files.artifacts import read_frame


def in_both(answers: pd.DataFrame) -> pd.Series:
    """Right in both orders of the sentences. Always giving the first pronoun, or the last, scores nothing."""
    return (answers.far == answers.g) & (answers.near == answers.g)


def choose(candidates: pd.DataFrame, max_perplexity_change: float) -> Any:
    """The index of the one most often right in both, among those that cost little. Failing those, the cheapest."""
    cheapest_first = candidates.sort_values("perplexity_change", kind="stable")
    allowed = cheapest_first[cheapest_first.perplexity_change <= max_perplexity_change]
    return allowed.both.idxmax() if len(allowed) else cheapest_first.index[0]


def find_exported(costs: Path, weights: Sequence[Path]) -> Path:
    """`weights` are those of the ADAPTERS."""
    table = read_frame(costs)
    return weights[ADAPTERS.index(table.method[table.exported].item())]
