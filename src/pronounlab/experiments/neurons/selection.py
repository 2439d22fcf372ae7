"""Choosing each label's neurons from the sums of their activations (You et al., section 3.2).

Unless a docstring says otherwise, an array is [labels, layers, neurons]. A label is a gender, g in the paper.
A neuron is an input of an MLP's down projection. In Llama its activation is an entry of SiLU(W_gate h) ⊙ (W_up h), and
its gate is that entry of W_gate h. `statistics` holds sums over the tokens of each label's training sentences:

    count          the number of tokens, [labels]
    sum, squares   the sum of a neuron's activations, and that of their squares
    positive       the number of tokens at which its activation is positive
    gate_positive  the number of tokens at which its gate is positive
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pronounlab.experiments.neurons.settings import (
    Exclusivity,
    Lape,
    MethodSettings,
    NeuronMethod,
    Sneuron,
)
from pronounlab.methods.sampling import generator

# Both constants are those of the authors' released script.
EPSILON = 1e-4  # keeps variances from 0, and rates from 0 and 1
MEAN_EPSILON = 0.01  # the ε of Eq. 3

MOMENT_SUMS = ("count", "sum", "squares", "positive")


class SelectedNeurons(NamedTuple):
    """A method's scores, and whether each neuron is a label's after each step of the selection.

    `exclusivity` caps how many neurons a label may have, first in each layer and then in the whole model. The other
    methods have no such steps, so their three masks are the same.
    """

    scores: np.ndarray
    candidates: np.ndarray  # before the caps
    within_layer_cap: np.ndarray
    chosen: np.ndarray  # after both caps


class Moments(NamedTuple):
    """How each neuron's activations are distributed over a set of tokens."""

    mean: np.ndarray  # μ
    variance: np.ndarray  # σ²
    rate: np.ndarray  # p, the share of the tokens at which the activation is positive


class Contrasts(NamedTuple):
    """The paper's three measures of how much more a neuron fires for one label than for the rest."""

    effect_size: np.ndarray  # d, Eq. 1
    log_odds: np.ndarray  # Δ, Eq. 2
    relative_mean: np.ndarray  # r, Eq. 3


def select(
    statistics: Mapping[str, np.ndarray], method: NeuronMethod, settings: MethodSettings, seed: int
) -> SelectedNeurons:
    """Select neurons by one of the four methods.

    The type of `settings` picks `lape`, `sneuron` or `exclusivity`. The method `random` takes the settings of
    `exclusivity`, and keeps its scores and its count of neurons for each label and layer.
    """
    if isinstance(settings, Lape):
        return lape(statistics, settings)
    if isinstance(settings, Sneuron):
        return sneuron(statistics, settings)
    selection = exclusivity(statistics, settings)
    if method == "random":
        return _uncapped(selection.scores, as_many_at_random(selection.chosen, seed))
    return selection


def effect_size(label: Moments, rest: Moments) -> np.ndarray:
    """Compute Cohen's d (Eq. 1). The ε is not in the paper, but is in the released script.

    d = (μ_g - μ_¬g) / √((σ²_g + σ²_¬g) / 2 + ε)
    """
    return np.asarray((label.mean - rest.mean) / np.sqrt((label.variance + rest.variance) / 2 + EPSILON))


def log_odds_difference(label: Moments, rest: Moments) -> np.ndarray:
    """Compute the difference in the log odds of a positive activation (Eq. 2).

    Δ = log(p_g / (1 - p_g)) - log(p_¬g / (1 - p_¬g))
    """
    return np.asarray(np.log(label.rate / (1 - label.rate)) - np.log(rest.rate / (1 - rest.rate)))


def relative_mean_difference(label: Moments, rest: Moments) -> np.ndarray:
    """Compute the difference in mean activation, relative to the other labels' mean (Eq. 3).

    r = (μ_g - μ_¬g) / (|μ_¬g| + ε)
    """
    return np.asarray((label.mean - rest.mean) / (np.abs(rest.mean) + MEAN_EPSILON))


def contrasts(statistics: Mapping[str, np.ndarray]) -> Contrasts:
    """Compare each label's tokens (g) with the pooled tokens of all other labels (¬g), by Eq. 1 to 3."""
    sums_of_rest = {name: statistics[name].sum(axis=0) - statistics[name] for name in MOMENT_SUMS}
    label = moments(statistics)
    rest = moments(sums_of_rest)
    return Contrasts(
        effect_size=effect_size(label, rest),
        log_odds=log_odds_difference(label, rest),
        relative_mean=relative_mean_difference(label, rest),
    )


def moments(statistics: Mapping[str, np.ndarray]) -> Moments:
    """Turn sums over tokens into μ, σ² and p.

    σ² is raised to at least EPSILON, and p is clipped to [EPSILON, 1 - EPSILON], so that Eq. 1 and 2 stay finite.
    """
    tokens = statistics["count"][:, None, None]
    mean = statistics["sum"] / tokens
    variance = statistics["squares"] / tokens - mean**2
    rate = statistics["positive"] / tokens
    return Moments(
        mean=mean,
        variance=np.maximum(variance, EPSILON),
        rate=np.clip(rate, EPSILON, 1 - EPSILON),
    )


def exclusivity(statistics: Mapping[str, np.ndarray], settings: Exclusivity) -> SelectedNeurons:
    """Select neurons by the paper's method.

    A neuron goes to the label for which it scores highest, if that score is positive and at least `min_margin` above
    the next label's. Each label then keeps its best neurons: at most the share `layer_cap` of any one layer's, and
    then the share `total_cap` of the whole model's.
    """
    scores = exclusivity_scores(statistics, settings)
    candidates = _clear_winners(scores, settings.min_margin)
    within_layer_cap = _top(scores, candidates, settings.layer_cap)

    all_layers = (len(scores), -1)  # [labels, layers * neurons]
    chosen = _top(scores.reshape(all_layers), within_layer_cap.reshape(all_layers), settings.total_cap)
    return SelectedNeurons(scores, candidates, within_layer_cap, chosen.reshape(scores.shape))


def exclusivity_scores(statistics: Mapping[str, np.ndarray], settings: Exclusivity) -> np.ndarray:
    """Compute the combined exclusivity score, w₁ d + w₂ Δ + w₃ r, with each measure normalised.

    To normalise is to clip below at 0, and then to z-score over all of the model's neurons, for each label. The score
    is 0 where the normalised d, the normalised Δ or the label's rate p is under its threshold.
    """
    normalised = Contrasts(*(_normalise(measure) for measure in contrasts(statistics)))
    passes_thresholds = (
        (normalised.effect_size >= settings.min_effect_size)
        & (normalised.log_odds >= settings.min_log_odds)
        & (moments(statistics).rate >= settings.min_rate)
    )
    weighted_sum = np.tensordot(settings.weights, list(normalised), axes=1)
    return np.where(passes_thresholds, weighted_sum, 0)


def lape(statistics: Mapping[str, np.ndarray], settings: Lape) -> SelectedNeurons:
    """Select the neurons whose gates open for few labels (the baseline of Tang et al., 2024).

    A neuron's rate for a label is the share of that label's tokens at which its gate is positive. Its score is the
    entropy -Σ q log q over the labels, where q = rate / Σ rate, so lower is more specific.

    A rate is high if it is above the `percentile` of the rates of all labels and neurons. Of the neurons with a high
    rate, those of lowest entropy are kept, up to `share` of all the model's neurons. Each goes to every label for
    which its rate is high, which may be more than one.
    """
    rates = statistics["gate_positive"] / statistics["count"][:, None, None]
    total_rate = np.maximum(rates.sum(axis=0), np.finfo(float).tiny)
    entropy = entr(rates / total_rate).sum(axis=0)  # [layers, neurons]

    has_high_rate = rates > np.percentile(rates, settings.percentile)
    eligible = has_high_rate.any(axis=0)
    lowest_entropy = _top(-entropy.ravel(), eligible.ravel(), settings.share).reshape(entropy.shape)
    return _uncapped(np.broadcast_to(entropy, rates.shape), has_high_rate & lowest_entropy)


def sneuron(statistics: Mapping[str, np.ndarray], settings: Sneuron) -> SelectedNeurons:
    """Select each label's most active neurons in each layer (the baseline of Lai et al., 2024).

    The score is the mean activation, and the most active are the top `layer_share` of a layer's neurons. A neuron that
    is among the most active for several labels goes to none.
    """
    means = moments(statistics).mean
    most_active = _top(means, np.ones(means.shape, bool), settings.layer_share)
    for_one_label = most_active.sum(axis=0) == 1
    return _uncapped(means, most_active & for_one_label)


def as_many_at_random(chosen: np.ndarray, seed: int) -> np.ndarray:
    """Mark as many neurons in each layer and for each label as are `chosen`, at random.

    All labels share one shuffle of a layer's neurons, which keeps their sets apart.
    """
    rng = generator(seed, "random neurons")
    _, layers, neurons = chosen.shape
    shuffled = [chosen[:, layer][:, rng.permutation(neurons)] for layer in range(layers)]
    return np.stack(shuffled, axis=1)


def _normalise(measure: np.ndarray) -> np.ndarray:
    """Clip a measure below at 0, and z-score it for each label over all neurons of all layers."""
    clipped = np.maximum(measure, 0)
    mean = clipped.mean(axis=(1, 2), keepdims=True)
    deviation = clipped.std(axis=(1, 2), keepdims=True)
    return np.asarray((clipped - mean) / np.where(deviation > 0, deviation, 1))


def _clear_winners(scores: np.ndarray, min_margin: float) -> np.ndarray:
    """Mark each neuron for its best label, if that score is positive and `min_margin` ahead of the next."""
    second_best, best = np.sort(scores, axis=0)[-2:]
    labels = np.arange(len(scores))[:, None, None]
    is_best_label = labels == scores.argmax(axis=0)
    return np.asarray(is_best_label & (best > 0) & (best - second_best >= min_margin))


def _top(scores: np.ndarray, eligible: np.ndarray, share: float) -> np.ndarray:
    """Mark the eligible entries that score highest along the last axis.

    The cap on their number is `share` of that axis, rounded down, but at least one. Of equal scores, the
    earlier wins.
    """
    exact_cap = round(share * scores.shape[-1], 6)  # or 0.29 * 100 would be rounded down to 28
    cap = max(1, math.floor(exact_cap))
    best_first = np.where(eligible, -scores, np.inf).argsort(axis=-1, kind="stable")
    ranks = best_first.argsort(axis=-1)
    return np.asarray(eligible & (ranks < cap))


def _uncapped(scores: np.ndarray, chosen: np.ndarray) -> SelectedNeurons:
    """Give the selection of a method that has no caps, so that all its steps mark the same neurons."""
    return SelectedNeurons(scores, candidates=chosen, within_layer_cap=chosen, chosen=chosen)
