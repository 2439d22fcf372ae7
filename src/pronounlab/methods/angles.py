"""How far the mechanisms' subspaces coincide, by their principal angles."""

from collections.abc import Mapping, Sequence
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.methods.intervals import Estimate, Z, jackknife
from pronounlab.methods.sampling import generator

#: Each mechanism's orthonormal bases [width, dimensions], one for each seed.
Bases = Mapping[str, Sequence[Tensor]]
LEFT = 0.5  # of its length, that a direction must keep under a projection


def principal_angles(first: Tensor, second: Tensor) -> np.ndarray:
    """Return the angles between the spans of two bases, [width, dimensions], in degrees and in rising order."""
    cosines = torch.linalg.svdvals(_exact_basis(first).T @ _exact_basis(second))
    return np.degrees(np.arccos(cosines.clamp(max=1).numpy()))


def _exact_basis(vectors: Tensor) -> Tensor:
    """Return an orthonormal basis of the columns' span, in float64 and on the CPU.

    The arccosine turns an error of 1e-6 in a cosine into 0.08 degrees. A float32 basis is no more orthonormal than
    that, and a GPU's default SVD is coarser still.
    """
    return torch.as_tensor(torch.linalg.qr(vectors.cpu().double()).Q)


def by_chance(width: int, first: int, second: int) -> tuple[float, float]:
    """The mean and variance of the sum of squared cosines, between random subspaces of these sizes."""
    variance = 2 * first * second * (width - first) * (width - second) / (width**2 * (width - 1) * (width + 2))
    return first * second / width, variance


def project_out(basis: Tensor, directions: Tensor) -> Tensor:
    """What is left of a subspace without `directions`, [directions, width]. What lay mostly along them is dropped."""
    basis = _exact_basis(basis)
    along = _exact_basis(directions.T)
    vectors, lengths, _ = torch.linalg.svd(basis - along @ (along.T @ basis), full_matrices=False)
    return torch.as_tensor(vectors[:, : max(1, int((lengths > LEFT).sum()))])


def sharing(bases: Bases, width: int) -> pd.DataFrame:
    """A row for each two mechanisms, and for each with itself across seeds. The intervals are jackknives over seeds.

    `shared` is the sum of squared cosines: the number of dimensions in common. `excess` is that less chance, and
    `lead` the excess less half of that between two seeds, of whichever of the two mechanisms has less.
    """
    seeds = np.arange(len(next(iter(bases.values()))))
    kept = np.vstack([seeds >= 0, seeds != seeds[:, None]])  # all, and then all but one
    rows, excess = {}, {}
    for first, second in combinations_with_replacement(bases, 2):
        ours, theirs = np.transpose(_couples(len(seeds), first == second))
        couples = [(bases[first][i], bases[second][j]) for i, j in zip(ours, theirs, strict=True)]
        shared = np.array([float((a.T @ b).square().sum()) for a, b in couples])
        chance, variance = np.transpose([by_chance(width, a.shape[1], b.shape[1]) for a, b in couples])
        counted = kept[:, ours] & kept[:, theirs]
        excess[first, second] = counted @ (shared - chance) / np.where(counted.any(axis=1), counted.sum(axis=1), np.nan)
        rows[first, second] = {"shared": shared.mean(), "shared_random": chance.mean()}, np.sqrt(variance.mean())

    def estimate(statistic: np.ndarray, noise: float) -> Estimate:
        """Three seeds can agree by luck, so it is no narrower than what random subspaces vary by."""
        return jackknife(statistic).at_least(Z * noise)

    table = []
    for (first, second), (row, noise) in rows.items():
        within = min((excess[name, name] for name in (first, second)), key=lambda own: own[0])
        lead = {} if first == second else estimate(excess[first, second] - within / 2, noise).named("lead")
        table.append(row | estimate(excess[first, second], noise).named("excess") | lead)
    return pd.DataFrame(list(rows), columns=["first", "second"]).join(pd.DataFrame(table, dtype=float))


def compare_subspaces(bases: Bases, directions: Tensor, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `sharing` with their angles, and every angle. All is given again with `directions` projected out."""
    projected = {name: [project_out(basis, directions) for basis in own] for name, own in bases.items()}
    (table, angles), (rest, _) = _measure_angles(bases, seed), _measure_angles(projected, seed)
    count, width = directions.shape
    table = table.merge(sharing(bases, width))
    rest = rest[["first", "second", "mean_angle", "smallest_angle"]].merge(sharing(projected, width - count))
    return table.join(rest.drop(columns=["first", "second"]).add_prefix("projected_")), angles


def compare_two(first: Tensor, second: Tensor, seed: int) -> dict[str, float]:
    """Their angles and shared dimensions, each beside those of a random subspace."""
    angles, (chance, _) = (
        _with_random(first, second, generator(seed, "overlap")),
        by_chance(len(first), first.shape[1], second.shape[1]),
    )
    return _summarise(*angles) | {"shared": float((first.T @ second).square().sum()), "shared_random": chance}


def _with_random(first: Tensor, second: Tensor, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Against a random subspace, any fixed one is as good as a random one."""
    random = torch.as_tensor(rng.standard_normal(second.shape))
    return principal_angles(first, second), principal_angles(first, random)


def _summarise(trained: np.ndarray, drawn: np.ndarray) -> dict[str, float]:
    means = {"mean_angle": trained.mean(), "mean_angle_random": drawn.mean()}
    return means | {"smallest_angle": trained[0], "smallest_angle_random": drawn[0]}


def _measure_angles(bases: Bases, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng, rows, angles = generator(seed, "overlap"), [], []
    for first, second in combinations_with_replacement(bases, 2):
        names, measured = {"first": first, "second": second}, []
        for number, (i, j) in enumerate(_couples(len(bases[first]), first == second)):
            a, b = bases[first][i], bases[second][j]
            trained, drawn = _with_random(a, b, rng)
            angles.append(pd.DataFrame(names | {"couple": number, "angle": trained, "angle_random": drawn}))
            measured.append(
                {"dimensions_first": a.shape[1], "dimensions_second": b.shape[1]} | _summarise(trained, drawn)
            )
        rows.append({**names, "couples": len(measured), **pd.DataFrame(measured, dtype=float).mean()})
    return pd.DataFrame(rows), pd.concat(angles, ignore_index=True)


def _couples(seeds: int, alike: bool) -> list[tuple[int, int]]:
    return list(combinations(range(seeds), 2) if alike else product(range(seeds), range(seeds)))
