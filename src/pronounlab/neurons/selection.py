"""Choosing each label's neurons from the statistics (section 3.2). Arrays are [labels, layers, neurons]."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.language.sampling import generator
from pronounlab.settings.selection import Exclusivity, Method

EPSILON = 1e-4
MEAN_EPSILON = 0.01


class Selection(NamedTuple):
    scores: np.ndarray
    candidates: np.ndarray  # before the caps
    within_layer_cap: np.ndarray
    chosen: np.ndarray


def select(statistics: Mapping[str, np.ndarray], method: Method, settings: Exclusivity, seed: int) -> Selection:
    selection = exclusivity(statistics, settings)
    if method == "random":
        chosen = as_many_at_random(selection.chosen, seed)
        return Selection(selection.scores, chosen, chosen, chosen)
    return selection


def contrasts(statistics: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 1 to 3: each label against the other labels' pooled tokens."""
    mean, variance, rate = _moments(statistics)
    rest_mean, rest_variance, rest_rate = _moments({name: x.sum(axis=0) - x for name, x in statistics.items()})
    effect_size = (mean - rest_mean) / np.sqrt((variance + rest_variance) / 2 + EPSILON)
    log_odds = np.log(rate / (1 - rate)) - np.log(rest_rate / (1 - rest_rate))
    relative_mean = (mean - rest_mean) / (np.abs(rest_mean) + MEAN_EPSILON)
    return effect_size, log_odds, relative_mean


def exclusivity(statistics: Mapping[str, np.ndarray], settings: Exclusivity) -> Selection:
    effect_size, log_odds, relative_mean = (_z_score(np.maximum(x, 0)) for x in contrasts(statistics))
    passes = (
        (effect_size >= settings.min_effect_size)
        & (log_odds >= settings.min_log_odds)
        & (_moments(statistics)[2] >= settings.min_rate)
    )
    scores = np.where(passes, np.tensordot(settings.weights, [effect_size, log_odds, relative_mean], 1), 0)
    second, best = np.sort(scores, axis=0)[-2:]
    is_best = np.arange(len(scores))[:, None, None] == scores.argmax(axis=0)
    candidates = is_best & (best > 0) & (best - second >= settings.min_margin)
    within = _top(scores, candidates, settings.layer_cap)
    flat = (len(scores), -1)
    chosen = _top(scores.reshape(flat), within.reshape(flat), settings.total_cap).reshape(scores.shape)
    return Selection(scores, candidates, within, chosen)


def as_many_at_random(chosen: np.ndarray, seed: int) -> np.ndarray:
    """Shuffling each layer's neurons keeps the counts, and keeps the labels' sets apart."""
    rng = generator(seed, "random neurons")
    layers = [layer[:, rng.permutation(layer.shape[1])] for layer in chosen.swapaxes(0, 1)]
    return np.stack(layers, axis=1)


def list_neurons(selection: Selection) -> pd.DataFrame:
    gender, layer, neuron = np.nonzero(selection.chosen)
    columns = {"layer": layer, "neuron": neuron, "score": selection.scores[selection.chosen]}
    return pd.DataFrame({"gender": np.array(GENDERS)[gender]} | columns)


def count_by_layer(selection: Selection) -> pd.DataFrame:
    gender, layer = np.indices(selection.chosen.shape[:2]).reshape(2, -1)
    counts = {
        "selected": selection.chosen.sum(axis=2).ravel(),
        "before_caps": selection.candidates.sum(axis=2).ravel(),
    }
    return pd.DataFrame({"gender": np.array(GENDERS)[gender], "layer": layer} | counts)


def count_by_gender(selection: Selection) -> pd.DataFrame:
    candidates, within, chosen = (marks.sum(axis=(1, 2)) for marks in selection[1:])
    return pd.DataFrame(
        {
            "gender": GENDERS,
            "selected": chosen,
            "before_caps": candidates,
            "share": chosen / selection.chosen[0].size,
            "share_before_caps": candidates / selection.chosen[0].size,
            "layer_cap_binds": within < candidates,
            "total_cap_binds": chosen < within,
        }
    )


def _moments(statistics: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, squares, rate = (
        statistics[name] / statistics["count"][:, None, None] for name in ("sum", "squares", "positive")
    )
    return mean, np.maximum(squares - mean**2, EPSILON), np.clip(rate, EPSILON, 1 - EPSILON)


def _z_score(x: np.ndarray) -> np.ndarray:
    spread = x.std(axis=(1, 2), keepdims=True)
    return np.asarray((x - x.mean(axis=(1, 2), keepdims=True)) / np.where(spread > 0, spread, 1))


def _top(scores: np.ndarray, eligible: np.ndarray, share: float) -> np.ndarray:
    """The best of the eligible along the last axis: at most `share` of that axis, and at least one."""
    cap = max(1, math.floor(round(share * scores.shape[-1], 6)))
    ranks = np.where(eligible, -scores, np.inf).argsort(axis=-1, kind="stable").argsort(axis=-1)
    return np.asarray(eligible & (ranks < cap))
