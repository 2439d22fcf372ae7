"""Measure how far the mechanisms' subspaces coincide, by their principal angles.

A subspace is given by an orthonormal basis, [width, dimensions]. Each mechanism has one from each training seed.
A *couple* is one seed's subspace of one mechanism with one seed's subspace of another, or of the same mechanism.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.methods.intervals import Estimate, Z, jackknife
from pronounlab.methods.sampling import generator

#: Each mechanism's orthonormal bases [width, dimensions], one for each seed.
Bases = Mapping[str, Sequence[Tensor]]
#: A unit direction is dropped unless it is still longer than this after a projection.
LEAST_LENGTH = 0.5


def principal_angles(first: Tensor, second: Tensor) -> np.ndarray:
    """Return the angles between the spans of two bases, [width, dimensions], in degrees and in rising order.

    Their cosines are the singular values of A^T B, where A and B are orthonormal bases of the two spans.
    """
    cosines = torch.linalg.svdvals(_exact_basis(first).T @ _exact_basis(second))
    return np.degrees(np.arccos(cosines.clamp(max=1).numpy()))


def _exact_basis(vectors: Tensor) -> Tensor:
    """Return an orthonormal basis of the columns' span, in float64 and on the CPU.

    The arccosine turns an error of 1e-6 in a cosine into 0.08 degrees. A float32 basis is no more orthonormal than
    that, and a GPU's default SVD is coarser still.
    """
    return torch.as_tensor(torch.linalg.qr(vectors.cpu().double()).Q)


def shared_dimensions(first: Tensor, second: Tensor) -> float:
    """Count the dimensions that two orthonormal bases have in common: |A^T B|^2, the sum of cos^2(angle)."""
    return float((first.T @ second).square().sum())


class Chance(NamedTuple):
    """The distribution of `shared_dimensions` between two random subspaces."""

    mean: float
    variance: float


def by_chance(width: int, first: int, second: int) -> Chance:
    """Give what random subspaces of p = `first` and q = `second` dimensions share, in a space of d = `width`.

    mean     = p q / d
    variance = 2 p q (d - p) (d - q) / (d^2 (d - 1) (d + 2))
    """
    numerator = 2 * first * second * (width - first) * (width - second)
    denominator = width**2 * (width - 1) * (width + 2)
    return Chance(mean=first * second / width, variance=numerator / denominator)


def project_out(basis: Tensor, directions: Tensor) -> Tensor:
    """Return an orthonormal basis of what is left of a subspace without `directions`, [directions, width].

    Dimensions that lay mostly along them are dropped, but one always stays.
    """
    basis = _exact_basis(basis)
    removed = _exact_basis(directions.T)
    remainder = basis - removed @ (removed.T @ basis)
    vectors, lengths, _ = torch.linalg.svd(remainder, full_matrices=False)
    dimensions = max(1, int((lengths > LEAST_LENGTH).sum()))
    return torch.as_tensor(vectors[:, :dimensions])


def compare_subspaces(bases: Bases, directions: Tensor, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compare every two mechanisms, and each with itself across seeds. Return a summary, and a row for every angle.

    The summary has the mean and smallest angles, and the columns of `tabulate_sharing`. `projected_` ones give
    them again with `directions`, [directions, width], projected out of every subspace.
    """
    removed_dimensions, width = directions.shape
    summary, angles = _measure_angles(bases, seed)
    summary = summary.merge(tabulate_sharing(bases, width))

    projected_bases = {}
    for mechanism, by_seed in bases.items():
        projected_bases[mechanism] = [project_out(basis, directions) for basis in by_seed]
    projected, _ = _measure_angles(projected_bases, seed)
    projected = projected[["first", "second", "mean_angle", "smallest_angle"]]
    projected = projected.merge(tabulate_sharing(projected_bases, width - removed_dimensions))
    projected = projected.drop(columns=["first", "second"])
    return summary.join(projected.add_prefix("projected_")), angles


def compare_two(first: Tensor, second: Tensor, seed: int) -> dict[str, float]:
    """Give two subspaces' angles and shared dimensions, each beside what a random subspace would have."""
    angles = _angles_with_control(first, second, generator(seed, "overlap"))
    chance = by_chance(len(first), first.shape[1], second.shape[1])
    return {
        **angles.summarise(),
        "shared": shared_dimensions(first, second),
        "shared_random": chance.mean,
    }


def tabulate_sharing(bases: Bases, width: int) -> pd.DataFrame:
    """Tabulate the dimensions that every two mechanisms share, and that each shares with itself across seeds.

    shared = the mean of `shared_dimensions` over the couples
    excess = shared - shared_random, which is what random subspaces of those sizes share
    lead   = excess - (the excess between two seeds of one mechanism, for whichever of the two has less) / 2

    So `lead` is positive if two mechanisms share over half as much as seeds do. Intervals are jackknives over seeds.
    """
    overlaps = {}
    for first, second in combinations_with_replacement(bases, 2):
        overlaps[first, second] = _measure_overlap(bases, first, second, width)

    rows = []
    for (first, second), overlap in overlaps.items():
        row = {"shared": overlap.shared, "shared_random": overlap.shared_random}
        row |= _interval_over_seeds(overlap.excess, overlap.chance_deviation).named("excess")
        if first != second:
            between_seeds = [overlaps[first, first].excess, overlaps[second, second].excess]
            lesser = min(between_seeds, key=lambda excess: excess[0])
            lead = overlap.excess - lesser / 2
            row |= _interval_over_seeds(lead, overlap.chance_deviation).named("lead")
        rows.append(row)
    mechanisms = pd.DataFrame(list(overlaps), columns=["first", "second"])
    return mechanisms.join(pd.DataFrame(rows, dtype=float))


class _Overlap(NamedTuple):
    """What two mechanisms share, as means over their couples."""

    shared: float
    shared_random: float
    excess: np.ndarray  # [1 + seeds]: with all seeds, and then without each one
    chance_deviation: float  # the standard deviation of `shared` for one couple of random subspaces


def _measure_overlap(bases: Bases, first: str, second: str, width: int) -> _Overlap:
    seeds = len(bases[first])
    couples = _couples(seeds, same_mechanism=first == second)
    shared = np.empty(len(couples))
    chance = np.empty(len(couples))
    variance = np.empty(len(couples))
    for number, (first_seed, second_seed) in enumerate(couples):
        first_basis = bases[first][first_seed]
        second_basis = bases[second][second_seed]
        shared[number] = shared_dimensions(first_basis, second_basis)
        chance[number], variance[number] = by_chance(width, first_basis.shape[1], second_basis.shape[1])

    # A sample of the jackknife keeps the couples of which it has both seeds. It may have none.
    has_seed = np.vstack([np.ones(seeds, bool), ~np.eye(seeds, dtype=bool)])  # [1 + seeds, seeds]
    first_seeds, second_seeds = np.transpose(couples)
    has_couple = has_seed[:, first_seeds] & has_seed[:, second_seeds]
    couple_counts = np.where(has_couple.any(axis=1), has_couple.sum(axis=1), np.nan)
    excess = has_couple @ (shared - chance) / couple_counts
    return _Overlap(shared.mean(), chance.mean(), excess, chance_deviation=np.sqrt(variance.mean()))


def _interval_over_seeds(statistic: np.ndarray, chance_deviation: float) -> Estimate:
    """Widen the jackknife's interval to what random subspaces vary by, since three seeds can agree by luck."""
    return jackknife(statistic).at_least(Z * chance_deviation)


class _Angles(NamedTuple):
    """A couple's principal angles, in rising order."""

    trained: np.ndarray
    random: np.ndarray  # with a random subspace in place of the second

    def summarise(self) -> dict[str, float]:
        return {
            "mean_angle": self.trained.mean(),
            "mean_angle_random": self.random.mean(),
            "smallest_angle": self.trained[0],
            "smallest_angle_random": self.random[0],
        }


def _angles_with_control(first: Tensor, second: Tensor, rng: np.random.Generator) -> _Angles:
    # Only one subspace needs to be drawn: against a random one, any fixed one is as good as another random one.
    random = torch.as_tensor(rng.standard_normal(second.shape))
    return _Angles(trained=principal_angles(first, second), random=principal_angles(first, random))


def _measure_angles(bases: Bases, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for every two mechanisms with means over their couples, and a row for every angle."""
    rng = generator(seed, "overlap")
    summaries = []
    every_angle = []
    for first, second in combinations_with_replacement(bases, 2):
        names = {"first": first, "second": second}
        couples = _couples(len(bases[first]), same_mechanism=first == second)
        couple_rows = []
        for number, (first_seed, second_seed) in enumerate(couples):
            first_basis = bases[first][first_seed]
            second_basis = bases[second][second_seed]
            angles = _angles_with_control(first_basis, second_basis, rng)
            columns = {"couple": number, "angle": angles.trained, "angle_random": angles.random}
            every_angle.append(pd.DataFrame(names | columns))
            sizes = {"dimensions_first": first_basis.shape[1], "dimensions_second": second_basis.shape[1]}
            couple_rows.append(sizes | angles.summarise())
        means = pd.DataFrame(couple_rows, dtype=float).mean()
        summaries.append({**names, "couples": len(couples), **means})
    return pd.DataFrame(summaries), pd.concat(every_angle, ignore_index=True)


def _couples(seeds: int, same_mechanism: bool) -> list[tuple[int, int]]:
    """List the two seeds of each couple. Within one mechanism, no seed is compared with itself."""
    if same_mechanism:
        return list(combinations(range(seeds), 2))
    return list(product(range(seeds), range(seeds)))
