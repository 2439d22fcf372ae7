"""Ablate the best heads cumulatively, and compare with as many random heads (Trinley et al., Table 7).

Heads are numbered through all layers: a head's number is layer * (heads in a layer) + its index in that layer.
"""

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel


def ablation_sets(model: LoadedModel, ranked: np.ndarray, draws: int, seed: int) -> list[np.ndarray]:
    """List the 1 + (1 + draws) * len(ranked) sets of heads to ablate.

    The first is empty. Then come the first 1, 2, ... of the `ranked` heads, and then the first 1, 2, ...
    of each of `draws` random orders of all the model's heads.
    """
    rng = generator(seed, "random heads")
    random_orders = [rng.permutation(model.layers * model.heads) for _ in range(draws)]
    sets = [ranked[:0]]
    for order in [ranked, *random_orders]:
        sets += [order[:count] for count in range(1, len(ranked) + 1)]
    return sets


def mark_heads(model: LoadedModel, sets: list[np.ndarray]) -> np.ndarray:
    """Turn sets of heads' numbers into a [sets, layers, heads] mask, which is true for each set's members."""
    marks = np.zeros((len(sets), model.layers * model.heads), bool)
    for row, heads in zip(marks, sets, strict=True):
        row[heads] = True
    return marks.reshape(len(sets), model.layers, model.heads)


def ablation_curves(measures: dict[str, np.ndarray], draws: int, bootstrap: Bootstrap) -> pd.DataFrame:
    """Tabulate each measure against the number of ablated heads, from none to all the ranked ones.

    Each measure is [sets, rows], for the sets of `ablation_sets`. It gets the columns `base_` (no ablation),
    `ablated_` (the ranked heads), `random_` (the mean of the draws) and `effect_` (ablated less random).
    """
    means = {}
    intervals = {}
    for name, values in measures.items():
        ranked, random = _split_sets(values, draws)
        means["heads"] = np.arange(ranked.shape[1])
        means[f"base_{name}"] = ranked[:, 0].mean()
        means[f"ablated_{name}"] = ranked.mean(axis=0)
        means[f"random_{name}"] = random.mean(axis=0)

        if name == "accuracy":
            ablated = bootstrap.share(ranked)
            effect = bootstrap.difference(ranked, random)
        else:
            ablated = bootstrap.estimate(bootstrap.mean(ranked))
            effect = bootstrap.estimate(bootstrap.mean(ranked - random))
        intervals.update(ablated.named(f"ablated_{name}"))
        intervals.update(effect.named(f"effect_{name}"))
    return pd.DataFrame(means | intervals)


def _split_sets(values: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Split [sets, rows] into the curve of the ranked heads and the mean curve of the random ones.

    Both are [rows, 1 + ranked heads], and begin with no ablation.
    """
    most_heads = (len(values) - 1) // (draws + 1)
    ranked = values[: most_heads + 1]
    by_draw = values[most_heads + 1 :].reshape(draws, most_heads, -1)
    random = np.vstack([values[0], by_draw.mean(axis=0)])
    return ranked.T, random.T
