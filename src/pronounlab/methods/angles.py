"""How far the mechanisms' subspaces coincide, by their principal angles."""

from collections.abc import Mapping, Sequence
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.methods.intervals import Estimate, Z
from pronounlab.methods.sampling import generator


def principal_angles(first: Tensor, second: Tensor) -> np.ndarray:
    """In degrees, rising. Both have orthonormal columns."""
    return np.asarray(torch.linalg.svdvals(first.T @ second).clamp(max=1).arccos().rad2deg().cpu().numpy())


def by_chance(width: int, first: int, second: int) -> tuple[float, float]:
    """The mean and variance of the sum of squared cosines, between random subspaces of these sizes."""
    variance = 2 * first * second * (width - first) * (width - second) / (width**2 * (width - 1) * (width + 2))
    return first * second / width, variance


def compare_subspaces(bases: Mapping[str, Sequence[Tensor]], seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each two mechanisms, and for each with itself across seeds; and every angle.

    `shared` is the sum of squared cosines: the number of dimensions in common. `excess` is that less chance.
    """
    rng, rows, angles = generator(seed, "overlap"), [], []
    for first, second in combinations_with_replacement(bases, 2):
        couples = list(combinations(bases[first], 2) if first == second else product(bases[first], bases[second]))
        measured = []
        for number, (a, b) in enumerate(couples):
            # Against a random subspace, any fixed one is as good as a random one.
            random = torch.linalg.qr(torch.as_tensor(rng.standard_normal(b.shape)).to(b)).Q
            trained, drawn = principal_angles(a, b), principal_angles(a, random)
            angles.append(
                pd.DataFrame(
                    {"first": first, "second": second, "couple": number, "angle": trained, "angle_random": drawn}
                )
            )
            mean, variance = by_chance(len(a), a.shape[1], b.shape[1])
            measured.append(
                {
                    "dimensions_first": a.shape[1],
                    "dimensions_second": b.shape[1],
                    "mean_angle": trained.mean(),
                    "mean_angle_random": drawn.mean(),
                    "smallest_angle": trained[0],
                    "smallest_angle_random": drawn[0],
                    "shared": np.square(np.cos(np.radians(trained))).sum(),
                    "shared_random": mean,
                    "variance": variance,
                }
            )
        means = pd.DataFrame(measured, dtype=float).mean()
        excess, radius = means.shared - means.shared_random, Z * np.sqrt(means.pop("variance") / len(couples))
        row = {"first": first, "second": second, "couples": len(couples), **means}
        rows.append(row | Estimate(excess, excess - radius, excess + radius).named("excess"))
    return pd.DataFrame(rows), pd.concat(angles, ignore_index=True)
