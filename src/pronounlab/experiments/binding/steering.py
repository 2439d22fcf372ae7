"""This job edits the base's vector at the noun along the pointer, and along two controls, and stores the answers.

With h the base's vector and P the projection onto a direction's subspace, each edit adds a shift to h:

    order_source, control_source    (the source's vector - h) P
    midpoint                        (the mean of the centroids - h) P
    pushed                          twice the distance from A's centroid to B's, towards B

The control `random` has a subspace of the pointer's size, drawn anew for each row. The control `answer` has the span of
the options' unembedding directions, and pushes from p towards q.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pronounlab.engine.devices import retry_on_out_of_memory
from pronounlab.engine.recording import recordings
from pronounlab.engine.scoring import check_finite
from pronounlab.engine.tokens import Query
from pronounlab.experiments.binding.patching import ask_at_noun
from pronounlab.experiments.binding.pointer import NounVectors, unit
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays
from pronounlab.methods.answers import indices, with_scores
from pronounlab.methods.sampling import generator
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import Progress, track
from pronounlab.tasks.pronouns.binding import HALVES, design
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates

#: A push is so many times the distance between the two centroids.
PUSH = 2


class Direction(NamedTuple):
    """The pointer or one of its controls, for each row."""

    basis: np.ndarray  # [rows, dimensions, width], orthonormal
    towards_other: np.ndarray  # [rows, width], of length 1: the way that a push goes


def run(job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, rows: int, seed: int) -> None:
    frame = design(templates, job.number("people"), rows, seed)
    job.write(table=steer(model, prompt, frame, read_arrays(job.input.pointers), seed))


def steer(
    model: LoadedModel, prompt: Prompt, rows: pd.DataFrame, pointers: Mapping[str, np.ndarray], seed: int
) -> pd.DataFrame:
    """Return a line for each row, `direction` and `edit`, with its answer. Both are `none` for the unedited base."""
    rng = generator(seed, "binding directions")
    frames = []
    for half in track(HALVES, "halves"):
        in_half = (rows.half == half).to_numpy()
        layer = int(pointers["layers"][half])
        half_rows = rows[in_half].assign(layer=layer)
        bases = ask_at_noun(model, prompt, half_rows, "base")
        vectors = NounVectors(*(pointers[name][in_half] for name in NounVectors._fields))
        centroids = pointers["centroids"][half]

        gaps = centroids[half_rows.other_place] - centroids[half_rows.place]
        directions = {
            "pointer": _pointer_direction(centroids, gaps),
            "random": _random_direction(len(half_rows), centroids, rng),
        }
        if model.has_unembedding:
            directions["answer"] = _answer_direction(model, bases, half_rows, prompt.pronouns)
        shifts = {("none", "none"): np.zeros_like(gaps)}
        for name, direction in directions.items():
            for edit, shift in _shifts(direction, vectors, centroids, gaps).items():
                shifts[name, edit] = shift

        scores = score_shifted(model, bases, layer, np.stack(list(shifts.values()), axis=1))
        edits = pd.DataFrame(list(shifts), columns=["direction", "edit"])
        lines = half_rows.merge(edits, how="cross")
        frames.append(with_scores(lines, scores.reshape(len(lines), -1), prompt.pronouns))
    return pd.concat(frames, ignore_index=True)


def _span(vectors: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the same shape for the span of [..., vectors, width]."""
    return np.asarray(np.linalg.svd(vectors, full_matrices=False)[2])


def _pointer_direction(centroids: np.ndarray, gaps: np.ndarray) -> Direction:
    basis = _span(centroids[1:] - centroids[0])
    return Direction(np.broadcast_to(basis, (len(gaps), *basis.shape)), unit(gaps))


def _random_direction(row_count: int, centroids: np.ndarray, rng: np.random.Generator) -> Direction:
    people, width = centroids.shape
    drawn = rng.standard_normal((row_count, people - 1, width))
    return Direction(_span(drawn), unit(drawn[:, 0]))


@torch.no_grad()
def _answer_direction(
    model: LoadedModel, bases: Sequence[Query], rows: pd.DataFrame, options: Sequence[str]
) -> Direction:
    """An option's direction is the mean of its tokens' directions."""
    distinct_options = {option for base in bases for option in base.options}
    by_option = {option: model.unembedding(option).mean(dim=0).cpu().numpy() for option in distinct_options}
    vectors = np.array([[by_option[option] for option in base.options] for base in bases])  # [rows, options, width]
    each_row = np.arange(len(rows))
    from_p_to_q = vectors[each_row, indices(rows.q, options)] - vectors[each_row, indices(rows.p, options)]
    return Direction(_span(vectors), unit(from_p_to_q))


def _shifts(
    direction: Direction, vectors: NounVectors, centroids: np.ndarray, gaps: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each edit's [rows, width] shifts. `gaps` go from A's centroid to B's."""

    def towards(target: np.ndarray) -> np.ndarray:
        coordinates = np.einsum("rdw,rw->rd", direction.basis, target - vectors.base)
        return np.asarray(np.einsum("rd,rdw->rw", coordinates, direction.basis))

    return {
        "order_source": towards(vectors.order_source),
        "control_source": towards(vectors.control_source),
        "midpoint": towards(centroids.mean(axis=0)),
        "pushed": PUSH * np.linalg.norm(gaps, axis=1, keepdims=True) * direction.towards_other,
    }


@retry_on_out_of_memory
@torch.no_grad()
def score_shifted(model: LoadedModel, bases: Sequence[Query], layer: int, shifts: np.ndarray) -> np.ndarray:
    """Add each of the [rows, edits, width] shifts at its base's site, and return [rows, edits, options] scores."""
    row_count, edit_count, _ = shifts.shape
    scores = np.empty((row_count, edit_count, len(bases[0].options)))
    progress = Progress("editing", row_count * edit_count)
    # An edit needs a source. A base's own tokens are recorded anyway, so it serves as one at no cost.
    for chunk, recording in recordings(model, bases, [layer], sources=bases):
        recorded_rows, edits = np.array(list(product(range(len(chunk)), range(edit_count)))).T
        for lines, batch in recording.batches(recorded_rows):
            cells = (chunk[recorded_rows[lines]], edits[lines])
            scores[cells] = batch.resume(layer, partial(_add, shifts[cells])).cpu().numpy()
            progress.advance(len(lines))
    return check_finite(model, scores)


def _add(shifts: np.ndarray, base: Tensor, _source: Tensor) -> Tensor:
    return base.float() + torch.as_tensor(shifts, dtype=torch.float32, device=base.device)
