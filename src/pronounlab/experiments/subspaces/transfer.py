"""This job tries each mechanism's frozen rotation on each dataset (cross-mechanism transfer, Table 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.experiments.asking import PAIR_CLUSTER, PAIR_NOTES, pair_task
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.methods.controls import measure_iia
from pronounlab.methods.evaluation import Evaluator, TrainedSubspace
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.mechanisms import ISOLATES, SiteName
from pronounlab.tasks.pronouns.pairs import draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates

LEADING_COLUMNS = ["rotation", "dataset", "iia", "unchanged"]
#: Rows that agree in these columns have the same base, sources and label.
PAIR_KEY = ["pair", "mechanism"]


class FrozenRotation(NamedTuple):
    """A frozen rotation is applied at the layer and site where it was trained."""

    mechanism: str
    trained_on: str  # a dataset
    layer: int
    site: SiteName
    trained: TrainedSubspace
    answers: pd.DataFrame | None = None  # on the test pairs of its training, with their controls


def run(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    engine: EngineName,
    rows: int | None,
    random_subspaces: int,
    seed: int,
) -> None:
    """Score the rotations on the test occupations. A dataset has the labels of the mechanism that it isolates."""
    datasets = []
    for path in job.input.pairs:
        isolated = ISOLATES[path.stem]
        datasets.append(draw_pairs(templates, read_frame(path), ["test"], rows, seed, mechanisms=[isolated]))

    rotations = []
    for path, answers_path in zip(job.input.frozen, job.input.answers, strict=True):
        arrays = read_arrays(path)
        if not arrays:  # the mechanism is not testable
            continue
        metadata = read_metadata(path)
        rotation = FrozenRotation(
            mechanism=metadata["mechanism"],
            trained_on=metadata["dataset"],
            layer=metadata["layer"],
            site=metadata["site"],
            trained=TrainedSubspace.from_arrays(arrays, model.device),
            answers=read_frame(answers_path),
        )
        rotations.append(rotation)

    answers = apply_frozen(model, prompt, pd.concat(datasets), rotations, engine, random_subspaces, seed)
    job.write(answers=answers, table=transfer_matrix(answers, seed))


def apply_frozen(
    model: LoadedModel,
    prompt: Prompt,
    pairs: pd.DataFrame,
    rotations: Sequence[FrozenRotation],
    engine: EngineName,
    draws: int,
    seed: int,
) -> pd.DataFrame:
    """Return the answer to each pair under each rotation, and under its controls with `draws` random subspaces."""
    frames = []
    for site in dict.fromkeys(rotation.site for rotation in rotations):
        # The rotations of one site share a recording, and the controls that depend on none of them.
        rotations_there = [rotation for rotation in rotations if rotation.site == site]
        layers = sorted({rotation.layer for rotation in rotations_there})
        evaluator = Evaluator(model, pair_task(model, prompt, site), pairs, layers, engine)
        for rotation in track(rotations_there, "rotations"):
            answers = _answer_all(evaluator.at(rotation.layer), rotation, draws, seed)
            frames.append(
                answers.assign(rotation=rotation.mechanism, trained_on=rotation.trained_on, layer=rotation.layer)
            )
        del evaluator  # frees its recording before the next is made
    return pd.concat(frames, ignore_index=True)


def _answer_all(evaluator: Evaluator, rotation: FrozenRotation, draws: int, seed: int) -> pd.DataFrame:
    """Answer each of the evaluator's pairs. One that the rotation's training has answered does not run again."""
    pairs = evaluator.pairs
    has_label = pairs.label.notna()
    if rotation.answers is not None:
        known = pairs[PAIR_KEY].reset_index(names="place").merge(rotation.answers, on=PAIR_KEY).set_index("place")
        new = evaluator.with_controls(rotation.trained, has_label & ~pairs.index.isin(known.index), draws, seed)
        if known.empty:
            return new
        # The control `word` runs on all pairs or on none, so both parts must have come to the same choice.
        if ("hit_word" in known) == ("hit_word" in new):
            return pd.concat([new, known[new.columns]]).sort_index()
    return evaluator.with_controls(rotation.trained, has_label, draws, seed)


def transfer_matrix(answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return Table 4 from the answers of `apply_frozen`, with a row for each rotation and dataset.

    `lead` is a rotation's IIA less that of the best other rotation on the same dataset.
    """
    rows = []
    for dataset, dataset_answers in answers.groupby("dataset"):
        by_rotation = dict(list(dataset_answers.groupby("rotation")))
        hits = {rotation: frame.prediction == frame.label for rotation, frame in by_rotation.items()}
        for rotation, frame in by_rotation.items():
            # All rotations answered the same pairs in the same order, so the difference is paired.
            other_hits = [hits[other] for other in hits if other != rotation]
            best_other_hits = max(other_hits, key=np.mean)
            lead = Bootstrap(frame.occupation, seed).difference(hits[rotation], best_other_hits)
            rows.append(
                {
                    "rotation": rotation,
                    "dataset": dataset,
                    "layer": frame.layer.iloc[0],
                    "trained_on": frame.trained_on.iloc[0],
                    **measure_iia(frame, seed, PAIR_CLUSTER, PAIR_NOTES),
                    **lead.named("lead"),
                }
            )
    table = pd.DataFrame(rows)
    table = table[LEADING_COLUMNS].join(table.drop(columns=LEADING_COLUMNS))
    return table.sort_values(["rotation", "dataset"], ignore_index=True)
