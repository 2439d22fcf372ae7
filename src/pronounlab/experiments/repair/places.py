"""Where to repair: the top heads, the layers that hold the pointer, and other layers as a control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from pronounlab.methods.sampling import generator


def rank_across_routes(routes: Sequence[pd.DataFrame]) -> np.ndarray:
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


def guided_layers(curves: pd.DataFrame, count: int, depth: int) -> list[int]:
    """Return the `count` neighbouring layers in which the pointer is strongest.

    `curves` has the `effect` of the hypothesis `order` by `position` and `layer`. A layer's score is that at the noun,
    where the pointer is made, plus that at the last token, where it is read. The run of layers with the largest sum
    wins, and the lowest of equal runs. It has at most half of the model's `depth`, so that as many layers are left
    for `unguided_layers`.
    """
    count = min(count, depth // 2)
    scores = curves.groupby("layer").effect.sum().to_numpy()
    sums = sliding_window_view(scores, count).sum(axis=1)
    first = int(sums.argmax())
    return list(range(first, first + count))


def unguided_layers(guided: Sequence[int], depth: int, seed: int) -> list[int]:
    """Draw as many layers as are `guided`, from among the others.

    One comes from each of as many stretches of those layers, so that no draw lies all at one end.
    """
    rng = generator(seed, "unguided layers")
    other_layers = np.setdiff1d(np.arange(depth), guided)
    stretches = np.array_split(other_layers, len(guided))
    return [int(rng.choice(stretch)) for stretch in stretches]
