"""Where the study says to repair, and where else."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.methods.sampling import generator


def rank_heads(routes: Sequence[pd.DataFrame]) -> np.ndarray:
    """[heads, 2]: layer and head, by the size of their effects, summed over routes that each count alike."""
    sizes = [route.set_index(["layer", "head"]).delta_logp.abs() for route in routes]
    total = pd.concat([own / (own.max() or 1) for own in sizes], axis=1).sum(axis=1)
    return np.array(total.sort_values(ascending=False, kind="stable").index.tolist())


def guided_layers(heads: np.ndarray, count: int, depth: int) -> list[int]:
    """Return the layers of the best heads: at most half of all layers, so that as many are left for `unguided`."""
    ranked_layers = list(dict.fromkeys(heads[:, 0].tolist()))
    return sorted(ranked_layers[: min(count, depth // 2)])


def unguided_layers(guided: Sequence[int], depth: int, seed: int) -> list[int]:
    """One at random from each of as many stretches of the other layers, so that no draw lies all at one end."""
    rng, others = generator(seed, "unguided layers"), np.setdiff1d(np.arange(depth), guided)
    return [int(rng.choice(stretch)) for stretch in np.array_split(others, len(guided))]
