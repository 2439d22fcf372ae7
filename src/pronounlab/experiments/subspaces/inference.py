"""This layer search is for models that are too large for DAS (section 5). It replaces the whole vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.experiments.asking import PAIR_CLUSTER, PAIR_NOTES, encode_pairs
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.answers import pick, predictions, probabilities, with_scores
from pronounlab.methods.controls import measure_iia, with_other_sources
from pronounlab.methods.patching import patch_vector
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import Pronouns
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, layers: list[int], rows: int | None, seed: int
) -> None:
    """Search the layers on pairs from outside the test occupations."""
    pairs = draw_pairs(templates, read_frames(job.input.pairs), TRAINING, rows, seed)
    job.write(table=patch_layers(model, prompt, pairs, layers, seed))


def patch_layers(
    model: LoadedModel, prompt: Prompt, pairs: pd.DataFrame, layers: Sequence[int], seed: int
) -> pd.DataFrame:
    """Patch the source's last-token vector into the base, and return a row for each mechanism and layer.

    Only the pairs count whose label is p, the source's value of the variable.
    """
    pairs = pairs.query("p == label")

    # Each pair runs twice: with its source, and as a control with another source.
    bases, sources, rows = encode_pairs(model, prompt, with_other_sources(pairs), "response")
    patched = patch_vector(model, bases, sources, layers, unpatched=True)[:, rows]  # [1 + layers, 2 · pairs, pronouns]
    with_source, with_other_source = np.split(patched[1:], 2, axis=1)
    pairs = pairs.assign(unintervened=predictions(patched[0, : len(pairs)], prompt.pronouns))

    table = []
    for mechanism, positions in pairs.groupby("mechanism").indices.items():
        mechanism_pairs = pairs.iloc[positions]
        by_layer = zip(layers, with_source[:, positions], with_other_source[:, positions], strict=True)
        for layer, scores, control_scores in by_layer:
            metrics = _measure_patch(mechanism_pairs, scores, control_scores, prompt.pronouns, seed)
            table.append({"mechanism": mechanism, "layer": layer, **metrics})
    return pd.DataFrame(table)


def _measure_patch(
    pairs: pd.DataFrame, scores: np.ndarray, control_scores: np.ndarray, pronouns: Pronouns, seed: int
) -> dict[str, Any]:
    """Return the IIA with its controls, and the mean probabilities of the source's and the base's value.

    The pairs are one mechanism's. Both scores are [pairs, pronouns], and the control's are with the other source.
    """
    answers = pairs.assign(
        hit_full=predictions(scores, pronouns) == pairs.label,
        hit_other_source=predictions(control_scores, pronouns) == pairs.label,
    )
    metrics = measure_iia(with_scores(answers, scores, pronouns), seed, PAIR_CLUSTER, PAIR_NOTES)

    variable = pairs.variable.iloc[0]  # the column that has the base's value: g, r or s
    distributions = probabilities(scores)
    return metrics | {
        "p_source": pick(distributions, pairs.p, pronouns).mean(),
        "p_base": pick(distributions, pairs[variable], pronouns).mean(),
    }
