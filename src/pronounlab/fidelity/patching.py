"""Replacing the whole residual vector: the inference-only search, and the mixture's data (section 5)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pronounlab.fidelity.answers import pick, predictions, probabilities, with_scores
from pronounlab.fidelity.asking import encode_pairs
from pronounlab.fidelity.pairs import for_mechanisms
from pronounlab.language.prompts import Prompt
from pronounlab.model.anatomy import Model
from pronounlab.model.patching import patch_vector
from pronounlab.settings.pairs import Site


def patch_layers(model: Model, prompt: Prompt, pairs: pd.DataFrame, layers: Sequence[int]) -> pd.DataFrame:
    """Per mechanism and layer, the mean probabilities of p and g, on the rows whose p is the label."""
    pairs = for_mechanisms(pairs).query("p == label")
    bases, sources, rows = encode_pairs(model, prompt, pairs, "response")
    scores = patch_vector(model, bases, sources, layers)[:, rows]
    curves = []
    for mechanism, own in pairs.groupby("mechanism").indices.items():
        frame, shares = pairs.iloc[own], probabilities(scores[:, own])
        curve = {
            "mechanism": mechanism,
            "layer": layers,
            "iia": np.mean(predictions(shares) == frame.label.to_numpy(), axis=1),
            "p_source": pick(shares, frame.p).mean(axis=1),
            "p_base": pick(shares, frame.g).mean(axis=1),
            "n": len(frame),
            "stereotype_share": frame.stereotype_share.iloc[0],
        }
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)


def patch_mechanisms(
    model: Model, prompt: Prompt, pairs: pd.DataFrame, layers: Mapping[str, int], site: Site
) -> pd.DataFrame:
    """Each pair once per mechanism, patched at that mechanism's layer."""
    pairs = for_mechanisms(pairs)
    pairs["layer"] = pairs.mechanism.map(layers)
    bases, sources, rows = encode_pairs(model, prompt, pairs, site)
    distinct = sorted(set(layers.values()))
    scores = patch_vector(model, bases, sources, distinct)
    return with_scores(pairs, scores[np.searchsorted(distinct, pairs.layer), rows])
