"""Ablating ranked heads cumulatively, against as many random ones. Heads are numbered through all layers."""

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel


def ablation_sets(model: LoadedModel, ranked: np.ndarray, draws: int, seed: int) -> list[np.ndarray]:
    """No head, then the first 1, 2, ... ranked ones, and then the same of each draw's random order."""
    rng = generator(seed, "random heads")
    orders = [ranked, *(rng.permutation(model.layers * model.heads) for _ in range(draws))]
    return [ranked[:0], *(order[:count] for order in orders for count in range(1, len(ranked) + 1))]


def mark_heads(model: LoadedModel, sets: list[np.ndarray]) -> np.ndarray:
    """[sets, layers, heads]."""
    marks = np.zeros((len(sets), model.layers * model.heads), bool)
    for row, heads in zip(marks, sets, strict=True):
        row[heads] = True
    return marks.reshape(len(sets), model.layers, model.heads)


def ablation_curves(measures: dict[str, np.ndarray], draws: int, bootstrap: Bootstrap) -> pd.DataFrame:
    """Each measure is [the sets of `ablation_sets`, rows]."""
    top = (len(measures["margin"]) - 1) // (draws + 1)
    means = {"heads": np.arange(top + 1)}
    intervals: dict[str, np.ndarray] = {}
    for name, values in measures.items():
        random = values[top + 1 :].reshape(draws, top, -1).mean(axis=0)
        ablated, by_chance = values[: top + 1].T, np.vstack([values[0], random]).T
        means |= {f"base_{name}": ablated[:, 0].mean(), f"ablated_{name}": ablated.mean(axis=0)}
        means[f"random_{name}"] = by_chance.mean(axis=0)
        if name == "accuracy":
            own, effect = bootstrap.share(ablated), bootstrap.difference(ablated, by_chance)
        else:
            own, effect = (bootstrap.estimate(bootstrap.mean(x)) for x in (ablated, ablated - by_chance))
        intervals |= own.named(f"ablated_{name}") | effect.named(f"effect_{name}")
    return pd.DataFrame(means | intervals)
