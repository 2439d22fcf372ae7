"""Replacing the whole residual vector: the inference-only search, and the mixture's data (section 5)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pronounlab.fidelity.answers import pick, predictions, probabilities, with_scores
from pronounlab.fidelity.asking import encode_pairs
from pronounlab.fidelity.controls import measure, with_other_sources
from pronounlab.language.prompts import Prompt
from pronounlab.model.anatomy import Model
from pronounlab.model.patching import patch_vector
from pronounlab.model.scoring import score
from pronounlab.settings.pairs import Site


def patch_layers(model: Model, prompt: Prompt, pairs: pd.DataFrame, layers: Sequence[int], seed: int) -> pd.DataFrame:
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
                | measure(with_scores(frame.assign(**hits), logp, pronouns), seed)
                | {name: pick(shares, value, pronouns).mean() for name, value in values.items()}
            )
    return pd.DataFrame(curves)


def patch_mechanisms(
    model: Model, prompt: Prompt, pairs: pd.DataFrame, layers: Mapping[str, int], site: Site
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
