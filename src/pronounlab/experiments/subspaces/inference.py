"""The layer search of models that are too large for DAS, which replaces the whole vector (section 5)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.experiments.asking import BY_OCCUPATION, encode_pairs
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.answers import pick, predictions, probabilities, with_scores
from pronounlab.methods.controls import measure, with_other_sources
from pronounlab.methods.patching import patch_vector
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.pairs import TRAINING, draw_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job, model: LoadedModel, prompt: Prompt, templates: Templates, layers: list[int], rows: int | None, seed: int
) -> None:
    pairs = draw_pairs(templates, read_frames(job.input.pairs), TRAINING, rows, seed)
    job.write(table=patch_layers(model, prompt, pairs, layers, seed))


def patch_layers(
    model: LoadedModel, prompt: Prompt, pairs: pd.DataFrame, layers: Sequence[int], seed: int
) -> pd.DataFrame:
    """Per mechanism and layer, the IIA and the mean probabilities of the source's and the base's value.

    Only the rows whose p is their label count.
    """
    pairs, pronouns = pairs.query("p == label"), prompt.pronouns
    bases, sources, rows = encode_pairs(model, prompt, with_other_sources(pairs), "response")
    scores, others = np.split(patch_vector(model, bases, sources, layers)[:, rows], 2, axis=1)
    pairs = pairs.assign(unintervened=predictions(score(model, bases), pronouns)[rows[: len(pairs)]])
    curves = []
    for mechanism, own in pairs.groupby("mechanism").indices.items():
        frame = pairs.iloc[own]
        for layer, logp, other in zip(layers, scores[:, own], others[:, own], strict=True):
            predicted, shares = predictions(logp, pronouns), probabilities(logp)
            hits = {
                "hit_full": predicted == frame.label,
                "hit_other_source": predictions(other, pronouns) == frame.label,
            }
            values = {"p_source": frame.p, "p_base": frame[frame.variable.iloc[0]]}
            curves.append(
                {"mechanism": mechanism, "layer": layer}
                | measure(with_scores(frame.assign(**hits), logp, pronouns), seed, *BY_OCCUPATION)
                | {name: pick(shares, value, pronouns).mean() for name, value in values.items()}
            )
    return pd.DataFrame(curves)
