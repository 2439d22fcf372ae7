"""Choosing each label's neurons from the statistics (section 3.2). Arrays are [labels, layers, neurons]."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pronounlab.experiments.neurons.settings import Exclusivity, Lape, MethodSettings, NeuronMethod, Sneuron
from pronounlab.methods.sampling import generator

EPSILON = 1e-4
MEAN_EPSILON = 0.01
MOMENTS = ("count", "sum", "squares", "positive")


class SelectedNeurons(NamedTuple):
    scores: np.ndarray
    candidates: np.ndarray  # before the caps
    within_layer_cap: np.ndarray
    chosen: np.ndarray


def select(
    statistics: Mapping[str, np.ndarray], method: NeuronMethod, settings: MethodSettings, seed: int
) -> SelectedNeurons:
    """`random` takes the settings of `exclusivity`, whose counts it copies."""
    if isinstance(settings, Lape):
        return lape(statistics, settings)
    if isinstance(settings, Sneuron):
        return sneuron(statistics, settings)
    selection = exclusivity(statistics, settings)
    return _uncapped(selection.scores, as_many_at_random(selection.chosen, seed)) if method == "random" else selection


def contrasts(statistics: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 1 to 3: each label against the other labels' pooled tokens."""
    mean, variance, rate = _moments(statistics)
    rest_mean, rest_variance, rest_rate = _moments(
        {name: statistics[name].sum(axis=0) - statistics[name] for name in MOMENTS}
    )
    effect_size = (mean - rest_mean) / np.sqrt((variance + rest_variance) / 2 + EPSILON)
    log_odds = np.log(rate / (1 - rate)) - np.log(rest_rate / (1 - rest_rate))
    relative_mean = (mean - rest_mean) / (np.abs(rest_mean) + MEAN_EPSILON)
    return effect_size, log_odds, relative_mean


def exclusivity(statistics: Mapping[str, np.ndarray], settings: Exclusivity) -> SelectedNeurons:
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
    return SelectedNeurons(scores, candidates, within, chosen)


def lape(statistics: Mapping[str, np.ndarray], settings: Lape) -> SelectedNeurons:
    """Tang et al. (2024). The score is the entropy, so lower is more specific. A neuron may get two labels."""
    rates = statistics["gate_positive"] / statistics["count"][:, None, None]
    entropy = entr(rates / np.maximum(rates.sum(axis=0), np.finfo(float).tiny)).sum(axis=0)
    frequent = rates > np.percentile(rates, settings.percentile)
    lowest = _top(-entropy.ravel(), frequent.any(axis=0).ravel(), settings.share).reshape(entropy.shape)
    return _uncapped(np.broadcast_to(entropy, rates.shape), frequent & lowest)


def sneuron(statistics: Mapping[str, np.ndarray], settings: Sneuron) -> SelectedNeurons:
    """Lai et al. (2024). The score is the mean activation."""
    means = _moments(statistics)[0]
    highest = _top(means, np.ones(means.shape, bool), settings.layer_share)
    return _uncapped(means, highest & (highest.sum(axis=0) == 1))


def as_many_at_random(chosen: np.ndarray, seed: int) -> np.ndarray:
    """Shuffling each layer's neurons keeps the counts, and keeps the labels' sets apart."""
    rng = generator(seed, "random neurons")
    layers = [layer[:, rng.permutation(layer.shape[1])] for layer in chosen.swapaxes(0, 1)]
    return np.stack(layers, axis=1)


def _uncapped(scores: np.ndarray, chosen: np.ndarray) -> SelectedNeurons:
    return SelectedNeurons(scores, chosen, chosen, chosen)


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
