"""Read a model's answers from its scores, which are [..., rows, options] log-probabilities."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd


def columns(prefix: str, options: Sequence[str]) -> list[str]:
    """Name a table's column for each option, as in `logp_yes` and `logp_no`."""
    return [f"{prefix}_{name}" for name in options]


def options_of(answers: pd.DataFrame) -> list[str]:
    """List the options that a table's answers chose from, each of which has a column `logp_<option>`."""
    return [column.removeprefix("logp_") for column in answers if column.startswith("logp_")]


def indices(names: Iterable[str], options: Sequence[str]) -> np.ndarray:
    """Give the index of each of these answers among the options."""
    codes, distinct_names = pd.factorize(pd.Series(names), use_na_sentinel=False)
    distinct_indices = np.array([options.index(name) for name in distinct_names], int)
    return np.asarray(distinct_indices[codes])


def pick(scores: np.ndarray, names: Iterable[str], options: Sequence[str]) -> np.ndarray:
    """Give [..., rows]: each row's score for the answer that `names` has for that row."""
    rows = np.arange(scores.shape[-2])
    return scores[..., rows, indices(names, options)]


def predictions(scores: np.ndarray, options: Sequence[str]) -> np.ndarray:
    """Give [..., rows]: the name of each row's likeliest option."""
    return np.array(list(options))[scores.argmax(axis=-1)]


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Take the softmax over the options alone, so that each row sums to 1."""
    log_total = np.logaddexp.reduce(scores.astype(float), axis=-1, keepdims=True)
    return np.exp(scores - log_total)


def with_scores(frame: pd.DataFrame, scores: np.ndarray, options: Sequence[str]) -> pd.DataFrame:
    """Add each option's `logp_` and the `prediction` to a frame, and drop its passages of text.

    A passage is a column that has a companion, `<name>_spans`, which is dropped too.
    """
    spans = [column for column in frame if column.endswith("_spans")]
    passages = [column.removesuffix("_spans") for column in spans]
    variables = frame.drop(columns=[*passages, *spans])
    log_probabilities = dict(zip(columns("logp", options), scores.T, strict=True))
    return variables.assign(**log_probabilities, prediction=predictions(scores, options))
