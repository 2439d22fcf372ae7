"""The mixture's data: the answers once the whole residual vector is the source's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pronounlab.experiments.asking import encode_pairs
from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.settings import Layers
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.answers import with_scores
from pronounlab.methods.patching import patch_vector
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.mechanisms import SiteName
from pronounlab.tasks.pronouns.pairs import TRAINING, for_mechanisms, sample_pairs, write_pairs
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.templates import Templates


def run(
    job: Job,
    model: LoadedModel,
    prompt: Prompt,
    templates: Templates,
    site: SiteName,
    layers: Layers,
    distractors: list[int],
    rows: int | None,
    seed: int,
) -> None:
    sample = for_mechanisms(sample_pairs(read_frames(job.input.pairs), [*TRAINING, "test"], rows, seed))
    pairs = pd.concat(write_pairs(templates, sample, count, seed) for count in distractors)
    job.write(patched=patch_mechanisms(model, prompt, pairs, patched_layers(job, layers), site))


def patched_layers(job: Job, layers: Layers) -> dict[str, int]:
    """There is no search if all are given."""
    return (selected_layers(read_frames(job.input.layers)) if job.input.layers else {}) | layers.given


def patch_mechanisms(
    model: LoadedModel, prompt: Prompt, pairs: pd.DataFrame, layers: Mapping[str, int], site: SiteName
) -> pd.DataFrame:
    """Each pair patched at its mechanism's layer."""
    pairs = pairs.assign(layer=pairs.mechanism.map(layers))
    frames = []
    # Datasets that serve the same mechanisms share their recordings, and the others have nothing to share.
    for _, own in pairs.groupby("variable", sort=False):
        bases, sources, rows = encode_pairs(model, prompt, own, site)
        distinct = sorted(set(own.layer))
        scores = patch_vector(model, bases, sources, distinct)
        frames.append(with_scores(own, scores[np.searchsorted(distinct, own.layer), rows], prompt.pronouns))
    return pd.concat(frames, ignore_index=True)
