"""Reading a model's answers from its scores, which are [..., rows, options] log-probabilities."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pronounlab.language.pronouns import PRONOUNS

LOGP = [f"logp_{pronoun}" for pronoun in PRONOUNS]
P = [f"p_{pronoun}" for pronoun in PRONOUNS]


def indices(pronouns: Iterable[str]) -> np.ndarray:
    """Where these pronouns stand among the options."""
    return np.array([PRONOUNS.index(pronoun) for pronoun in pronouns], int)


def pick(scores: np.ndarray, pronouns: Iterable[str]) -> np.ndarray:
    """From [..., rows, options], each row's score for its own pronoun."""
    return scores[..., np.arange(scores.shape[-2]), indices(pronouns)]


def predictions(scores: np.ndarray) -> np.ndarray:
    return np.array(PRONOUNS)[scores.argmax(axis=-1)]


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The softmax over the options alone."""
    return np.exp(scores - np.logaddexp.reduce(scores.astype(float), axis=-1, keepdims=True))


def with_scores(frame: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    """The frame's variables, without its passages, beside the log-probabilities and the prediction."""
    passages = [column.removesuffix("_spans") for column in frame if column.endswith("_spans")]
    frame = frame.drop(columns=[*passages, *(f"{column}_spans" for column in passages)])
    return frame.assign(**dict(zip(LOGP, scores.T, strict=True)), prediction=predictions(scores))
