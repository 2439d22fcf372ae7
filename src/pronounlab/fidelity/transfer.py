"""Cross-mechanism transfer: each frozen rotation on each dataset (Table 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from pronounlab.fidelity.alignment import measure
from pronounlab.fidelity.answers import predictions, with_scores
from pronounlab.fidelity.asking import ask, encode_pairs
from pronounlab.language.prompts import Prompt
from pronounlab.model.anatomy import Model
from pronounlab.model.interchange import Swap, evaluate, open_engine
from pronounlab.model.scoring import score
from pronounlab.settings.das import EngineName
from pronounlab.settings.pairs import Site


class Frozen(NamedTuple):
    mechanism: str
    trained_on: str
    layer: int
    site: Site
    swap: Swap


def apply_frozen(
    model: Model, prompt: Prompt, pairs: pd.DataFrame, rotations: Sequence[Frozen], engine: EngineName
) -> pd.DataFrame:
    """The answer to each pair under each rotation. Rotations of one layer and site share a recording."""
    pairs = pairs.assign(unintervened=predictions(score(model, ask(model, prompt, pairs, "base"))))
    frames = []
    for layer, site in dict.fromkeys((frozen.layer, frozen.site) for frozen in rotations):
        bases, sources, rows = encode_pairs(model, prompt, pairs, site)
        runner = open_engine(engine, model, bases, sources, layer)
        for frozen in rotations:
            if (frozen.layer, frozen.site) == (layer, site):
                answers = with_scores(pairs, evaluate(runner, rows, frozen.swap))
                frames.append(answers.assign(rotation=frozen.mechanism, trained_on=frozen.trained_on, layer=layer))
    return pd.concat(frames, ignore_index=True)


def transfer_matrix(answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    keys = ["rotation", "dataset", "layer", "trained_on"]
    table = pd.DataFrame(dict(zip(keys, key, strict=True)) | measure(rows, seed) for key, rows in answers.groupby(keys))
    first = ["rotation", "dataset", "iia", "unchanged"]
    return table[first].join(table.drop(columns=first))
