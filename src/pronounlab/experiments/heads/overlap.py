"""Compare two sets of heads: which they share, and how many they would share by chance.

Heads that matter crowd into a few layers, so two unrelated sets share more than a draw from the whole model would. So
chance is a draw from the same layers. If the sets have a and b of a layer's H heads, they share a * b / H there.
"""

from collections import Counter
from collections.abc import Iterable
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.experiments.heads.settings import count_top_heads

#: A layer, and a head within it.
Head = tuple[int, int]
#: An overlap is beyond chance if draws from the same layers reach it less often than this.
RARELY = 0.05


class Overlap(NamedTuple):
    shared: list[Head]  # in the order of the first set
    chance: float  # how many a draw from the same layers shares, on average
    p: float  # how often such a draw shares at least as many

    @property
    def is_beyond_chance(self) -> bool:
        return self.p < RARELY


def distinct_heads(table: pd.DataFrame) -> list[Head]:
    """List the distinct heads of a table's columns `layer` and `head`, in its order."""
    return list(dict.fromkeys((int(layer), int(head)) for layer, head in zip(table.layer, table["head"], strict=True)))


def spell_heads(heads: Iterable[Head]) -> list[str]:
    return [f"{layer}.{head}" for layer, head in heads]


def top_of_route(scores: pd.DataFrame) -> pd.DataFrame:
    """Keep the top 5% of a route's heads, the best first, and of those only the ones that raise its pronoun."""
    top = scores.nlargest(count_top_heads(len(scores)), "delta_logp")
    return top[top.delta_logp > 0]


def choose_distractors(scores: pd.DataFrame) -> int:
    """Choose the number of distractors to speak of: the paper's one if it was run, and otherwise the first."""
    return 1 if (scores.distractors == 1).any() else int(scores.distractors.iloc[0])


def has_heads(route: pd.Series, top: pd.DataFrame) -> bool:
    """Say whether a route's top heads are more than a random choice, from its row of `head_routes`."""
    return bool(route.signal > route.signal_null and len(top) > 0)


def measure_overlap(first: list[Head], second: list[Head], heads_per_layer: int) -> Overlap:
    """Compare two lists of distinct heads. Each layer's count of shared heads is hypergeometric, and they add up."""
    shared = [head for head in first if head in second]
    second_counts = Counter(layer for layer, _ in second)
    distribution = np.ones(1)
    for layer, count in Counter(layer for layer, _ in first).items():
        marked = second_counts[layer]
        draws = [comb(marked, hits) * comb(heads_per_layer - marked, count - hits) for hits in range(count + 1)]
        distribution = np.convolve(distribution, np.array(draws, float) / float(sum(draws)))
    chance = distribution @ np.arange(len(distribution))
    return Overlap(shared, float(chance), p=min(1.0, float(distribution[len(shared) :].sum())))
