"""This job collects the mixture's data: the model's answers once the whole residual vector is the source's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pronounlab.experiments.asking import encode_pairs
from pronounlab.experiments.job import Job
from pronounlab.experiments.mixture.settings import Layers
from pronounlab.experiments.subspaces.layers import selected_layers
from pronounlab.files.artifacts import read_frames
from pronounlab.methods.answers import columns, with_scores
from pronounlab.methods.patching import patch_vector
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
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
    """Patch one sample of pairs from all occupations, written out with each number of distractors."""
    all_splits = [*TRAINING, "test"]
    sample = sample_pairs(read_frames(job.input.pairs), all_splits, rows, seed)
    sample = for_mechanisms(sample)
    pairs = pd.concat(write_pairs(templates, sample, count, seed) for count in distractors)
    job.write(patched=patch_mechanisms(model, prompt, pairs, patched_layers(job, layers), site))


def patched_layers(job: Job, layers: Layers) -> dict[str, int]:
    """Return each mechanism's layer: the config's if it gives one, and else the search's."""
    if not job.input.layers:  # there is no search if the config gives all three
        return layers.given
    return selected_layers(read_frames(job.input.layers)) | layers.given


def patch_mechanisms(
    model: LoadedModel, prompt: Prompt, pairs: pd.DataFrame, layers: Mapping[str, int], site: SiteName
) -> pd.DataFrame:
    """Patch each pair at its mechanism's layer, and return it with the pronouns' log-probabilities.

    The columns `logp_` have those under the patch, and `unpatched_logp_` those of the base alone.
    """
    pairs = pairs.assign(layer=pairs.mechanism.map(layers))
    frames = []
    # Pairs that change the same variable share their recordings, and the others have nothing to share.
    for _, variable_pairs in track(pairs.groupby("variable", sort=False), "variables"):
        bases, sources, rows = encode_pairs(model, prompt, variable_pairs, site)
        needed_layers = sorted(set(variable_pairs.layer))
        scores = patch_vector(model, bases, sources, needed_layers, unpatched=True)
        unpatched_scores = scores[0]  # [distinct pairs, pronouns]
        scores_by_layer = scores[1:]

        layer_of_row = np.searchsorted(needed_layers, variable_pairs.layer)
        frame = with_scores(variable_pairs, scores_by_layer[layer_of_row, rows], prompt.pronouns)
        frame[columns("unpatched_logp", prompt.pronouns)] = unpatched_scores[rows]
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)
