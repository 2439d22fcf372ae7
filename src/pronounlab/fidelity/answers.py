"""Reading a model's answers from its scores, which are [..., rows, options] log-probabilities."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pronounlab.language.pronouns import Pronouns


def columns(prefix: str, pronouns: Pronouns) -> list[str]:
    return [f"{prefix}_{name}" for name in pronouns.names]


def indices(names: Iterable[str], pronouns: Pronouns) -> np.ndarray:
    """Where these pronouns stand among the options."""
    return np.array([pronouns.names.index(name) for name in names], int)


def pick(scores: np.ndarray, names: Iterable[str], pronouns: Pronouns) -> np.ndarray:
    """From [..., rows, options], each row's score for its own pronoun."""
    return scores[..., np.arange(scores.shape[-2]), indices(names, pronouns)]


def predictions(scores: np.ndarray, pronouns: Pronouns) -> np.ndarray:
    return np.array(pronouns.names)[scores.argmax(axis=-1)]


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The softmax over the options alone."""
    return np.exp(scores - np.logaddexp.reduce(scores.astype(float), axis=-1, keepdims=True))


def with_scores(frame: pd.DataFrame, scores: np.ndarray, pronouns: Pronouns) -> pd.DataFrame:
    """The frame's variables, without its passages, beside the log-probabilities and the prediction."""
    passages = [column.removesuffix("_spans") for column in frame if column.endswith("_spans")]
    frame = frame.drop(columns=[*passages, *(f"{column}_spans" for column in passages)])
    logp = dict(zip(columns("logp", pronouns), scores.T, strict=True))
    return frame.assign(**logp, prediction=predictions(scores, pronouns))
