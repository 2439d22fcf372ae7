"""Reading a model's answers from its scores, which are [..., rows, options] log-probabilities."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd


def columns(prefix: str, options: Sequence[str]) -> list[str]:
    return [f"{prefix}_{name}" for name in options]


def indices(names: Iterable[str], options: Sequence[str]) -> np.ndarray:
    """Where these answers stand among the options."""
    codes, distinct = pd.factorize(pd.Series(names), use_na_sentinel=False)
    return np.asarray(np.array([options.index(name) for name in distinct], int)[codes])


def pick(scores: np.ndarray, names: Iterable[str], options: Sequence[str]) -> np.ndarray:
    """From [..., rows, options], each row's score for its own answer."""
    return scores[..., np.arange(scores.shape[-2]), indices(names, options)]


def predictions(scores: np.ndarray, options: Sequence[str]) -> np.ndarray:
    return np.array(list(options))[scores.argmax(axis=-1)]


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The softmax over the options alone."""
    return np.exp(scores - np.logaddexp.reduce(scores.astype(float), axis=-1, keepdims=True))


def with_scores(frame: pd.DataFrame, scores: np.ndarray, options: Sequence[str]) -> pd.DataFrame:
    """The frame's variables, without its passages, beside the log-probabilities and the prediction."""
    passages = [column.removesuffix("_spans") for column in frame if column.endswith("_spans")]
    frame = frame.drop(columns=[*passages, *(f"{column}_spans" for column in passages)])
    logp = dict(zip(columns("logp", options), scores.T, strict=True))
    return frame.assign(**logp, prediction=predictions(scores, options))
