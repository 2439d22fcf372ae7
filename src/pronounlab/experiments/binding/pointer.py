"""Find the pointer: the directions at the noun that say in which place the person asked about was introduced.

A pointer is given by its *centroids*, [people, width]: the mean vector at the noun, for a question about each place.
Two centroids differ along one direction, and three within a plane.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.tasks.pronouns.binding import HALVES

#: A shorter vector counts as this long when it is scaled to length 1, so that a zero vector stays zero.
SHORTEST = 1e-12


class NounVectors(NamedTuple):
    """The residual stream at the task sentence's noun, in one layer. Each is [rows, width]."""

    base: np.ndarray
    order_source: np.ndarray
    control_source: np.ndarray


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale [..., width] vectors to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=SHORTEST))


def fit_centroids(rows: pd.DataFrame, vectors: NounVectors) -> np.ndarray:
    """Return [halves, people, width]: for each half, the centroids that the sources of the other half give.

    A row's two sources have the same sentences in two orders. So their nouns and wording cancel in

        order_source - control_source = centroid[B's place] - centroid[A's place],

    which is solved by least squares. With two people, that is the mean difference of second and first mentions.
    """
    one_hot = np.eye(rows.people.iloc[0])
    centroids = []
    for half in HALVES:
        is_other = (rows.half != half).to_numpy()
        places = one_hot[rows.place[is_other]]
        other_places = one_hot[rows.other_place[is_other]]
        order_sources = vectors.order_source[is_other]
        control_sources = vectors.control_source[is_other]

        offsets = np.linalg.pinv(other_places - places) @ (order_sources - control_sources)
        without_offsets = [order_sources - other_places @ offsets, control_sources - places @ offsets]
        centroids.append(np.concatenate(without_offsets).mean(axis=0) + offsets)
    return np.stack(centroids)


def read_pointer(rows: pd.DataFrame, vectors: NounVectors, centroids: np.ndarray) -> dict[str, np.ndarray]:
    """Say where each row's vectors lie among its half's centroids, as a table's columns.

    `pointed` is the place whose centroid is nearest to the base's vector, and `length` is that vector's. Each
    `along_<passage>` is a coordinate on the line from A's centroid to B's, which is 0 halfway between them.
    """
    from_centroid = centroids[rows.half, rows.place]
    to_centroid = centroids[rows.half, rows.other_place]
    halfway = (from_centroid + to_centroid) / 2
    line = unit(to_centroid - from_centroid)

    distances = np.linalg.norm(centroids[rows.half] - vectors.base[:, None], axis=-1)  # [rows, people]
    readings = {"pointed": distances.argmin(axis=1), "length": np.linalg.norm(vectors.base, axis=-1)}
    for name, passage_vectors in vectors._asdict().items():
        readings[f"along_{name}"] = ((passage_vectors - halfway) * line).sum(axis=-1)
    return readings
