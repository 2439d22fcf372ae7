"""Where to repair: the heads and layers that the study points to, and other layers as a control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.methods.sampling import generator


def rank_heads(routes: Sequence[pd.DataFrame]) -> np.ndarray:
    """Rank the heads by the size of their effects, largest first: [heads, 2], with each one's layer and number.

    `routes` has a table of head scores for each route. A route's sizes, |delta_logp|, are divided by its
    largest before they are summed, so that all routes count alike.
    """
    relative_sizes = []
    for route in routes:
        sizes = route.set_index(["layer", "head"]).delta_logp.abs()
        largest = sizes.max()
        relative_sizes.append(sizes if largest == 0 else sizes / largest)
    total = pd.concat(relative_sizes, axis=1).sum(axis=1)
    largest_first = total.sort_values(ascending=False, kind="stable")
    return np.array(largest_first.index.tolist())


def guided_layers(heads: np.ndarray, count: int, depth: int) -> list[int]:
    """Return the first `count` layers of the ranked heads.

    They are at most half of the model's `depth`, so that as many are left for `unguided_layers`.
    """
    ranked_layers = list(dict.fromkeys(heads[:, 0].tolist()))
    return sorted(ranked_layers[: min(count, depth // 2)])


def unguided_layers(guided: Sequence[int], depth: int, seed: int) -> list[int]:
    """Draw as many layers as are `guided`, from among the others.

    One comes from each of as many stretches of those layers, so that no draw lies all at one end.
    """
    rng = generator(seed, "unguided layers")
    other_layers = np.setdiff1d(np.arange(depth), guided)
    stretches = np.array_split(other_layers, len(guided))
    return [int(rng.choice(stretch)) for stretch in stretches]
