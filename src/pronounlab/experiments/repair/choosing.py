"""How a repair is scored, and which of several is the best."""

from typing import Any

import pandas as pd


def in_both(answers: pd.DataFrame) -> pd.Series:
    """Mark the instances on which the model gave the person's pronoun, `g`, in both orders of the sentences.

    So a model that always gives the first pronoun, or always the last, scores nothing.
    """
    return (answers.far == answers.g) & (answers.near == answers.g)


def choose(candidates: pd.DataFrame, max_perplexity_change: float) -> Any:
    """Return the index of the candidate that is most often right in `both` orders, of those that cost little.

    The cost is the `perplexity_change`. A tie goes to the larger mean `margin`, and if all cost too much, the
    cheapest is chosen.
    """
    affordable = candidates[candidates.perplexity_change <= max_perplexity_change]
    if affordable.empty:
        return candidates.perplexity_change.idxmin()
    most_often_right = affordable[affordable.both == affordable.both.max()]
    return most_often_right.margin.idxmax()
