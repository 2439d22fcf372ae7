"""Cross-mechanism transfer: each frozen rotation on each dataset (Table 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.fidelity.controls import measure
from pronounlab.fidelity.examining import Examiner, Trained
from pronounlab.intervals import Bootstrap
from pronounlab.language.prompts import Prompt
from pronounlab.model.anatomy import Model
from pronounlab.settings.das import EngineName
from pronounlab.settings.pairs import Site


class Frozen(NamedTuple):
    mechanism: str
    trained_on: str
    layer: int
    site: Site
    trained: Trained


def apply_frozen(
    model: Model,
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
        examiner = Examiner(model, prompt, pairs, layer, site, engine)
        for frozen in rotations:
            if (frozen.layer, frozen.site) == (layer, site):
                answers = examiner.examine(frozen.trained, examiner.pairs.label.notna(), draws, seed)
                frames.append(answers.assign(rotation=frozen.mechanism, trained_on=frozen.trained_on, layer=layer))
        del examiner
    return pd.concat(frames, ignore_index=True)


def transfer_matrix(answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    """`lead` is a rotation's IIA less that of the best other rotation on the same dataset."""
    rows = []
    for dataset, on_dataset in answers.groupby("dataset"):
        runs = dict(list(on_dataset.groupby("rotation")))
        bootstrap = Bootstrap(next(iter(runs.values())).occupation, seed)
        iia = {name: bootstrap.mean(run.prediction == run.label) for name, run in runs.items()}
        for name, run in runs.items():
            lead = iia[name] - np.max([iia[other] for other in runs if other != name], axis=0)
            place = {"rotation": name, "dataset": dataset, "iia": 0, "unchanged": 0}  # the columns that come first
            place |= run[["layer", "trained_on"]].iloc[0].to_dict()
            rows.append(place | measure(run, seed) | bootstrap.estimate(lead).named("lead"))
    return pd.DataFrame(rows).sort_values(["rotation", "dataset"], ignore_index=True)
