"""Cross-mechanism transfer: each frozen rotation on each dataset (Table 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.experiments.asking import BY_OCCUPATION, pair_task
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata
from pronounlab.methods.controls import measure
from pronounlab.methods.evaluation import Evaluator, Trained
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.settings import EngineName
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.mechanisms import ISOLATES, SiteName
from pronounlab.tasks.pronouns.pairs import draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


class Frozen(NamedTuple):
    mechanism: str
    trained_on: str
    layer: int
    site: SiteName
    trained: Trained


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
    pairs = [
        draw_pairs(templates, read_frame(path), ["test"], rows, seed, [ISOLATES[path.stem]]) for path in job.input.pairs
    ]
    rotations = []
    for path in job.input.frozen:
        if arrays := read_arrays(path):  # a mechanism that is not testable has none
            stored, trained = read_metadata(path), Trained.from_arrays(arrays, model.device)
            rotations.append(Frozen(stored["mechanism"], stored["dataset"], stored["layer"], stored["site"], trained))
    answers = apply_frozen(model, prompt, pd.concat(pairs), rotations, engine, random_subspaces, seed)
    job.write(answers=answers, table=transfer_matrix(answers, seed))


def apply_frozen(
    model: LoadedModel,
    prompt: Prompt,
    pairs: pd.DataFrame,
    rotations: Sequence[Frozen],
    engine: EngineName,
    draws: int,
    seed: int,
) -> pd.DataFrame:
    """The answer to each pair under each rotation. Rotations of one layer and site share a recording."""
    frames = []
    for layer, site in dict.fromkeys((frozen.layer, frozen.site) for frozen in rotations):
        evaluator = Evaluator(model, pair_task(model, prompt, site), pairs, [layer], engine)
        for frozen in rotations:
            if (frozen.layer, frozen.site) == (layer, site):
                answers = evaluator.with_controls(frozen.trained, evaluator.pairs.label.notna(), draws, seed)
                frames.append(answers.assign(rotation=frozen.mechanism, trained_on=frozen.trained_on, layer=layer))
        del evaluator
    return pd.concat(frames, ignore_index=True)


def transfer_matrix(answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    """`lead` is a rotation's IIA less that of the best other rotation on the same dataset."""
    rows = []
    for dataset, on_dataset in answers.groupby("dataset"):
        runs = dict(list(on_dataset.groupby("rotation")))
        bootstrap = Bootstrap(next(iter(runs.values())).occupation, seed)
        hits = {name: own.prediction == own.label for name, own in runs.items()}
        for name, own in runs.items():
            lead = bootstrap.difference(hits[name], max((hits[other] for other in runs if other != name), key=np.mean))
            place = {"rotation": name, "dataset": dataset, "iia": 0, "unchanged": 0}  # the columns that come first
            place |= own[["layer", "trained_on"]].iloc[0].to_dict()
            rows.append(place | measure(own, seed, *BY_OCCUPATION) | lead.named("lead"))
    return pd.DataFrame(rows).sort_values(["rotation", "dataset"], ignore_index=True)
