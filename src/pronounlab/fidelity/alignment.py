"""Training and scoring rotations on diagnostic pairs: the layer search and full training."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pronounlab.fidelity.answers import indices, predictions, with_scores
from pronounlab.fidelity.asking import encode_pairs
from pronounlab.fidelity.das import train
from pronounlab.fidelity.intervals import interval
from pronounlab.language.prompts import Prompt
from pronounlab.model.anatomy import Model
from pronounlab.model.interchange import Swap, evaluate, open_engine
from pronounlab.model.scoring import score
from pronounlab.resuming import SavedState
from pronounlab.settings.das import Das, EngineName, Training
from pronounlab.settings.pairs import Site


class Aligned(NamedTuple):
    mechanism: str
    swap: Swap
    curves: pd.DataFrame
    answers: pd.DataFrame  # on the evaluation rows


def align(
    model: Model,
    prompt: Prompt,
    taught: pd.DataFrame,
    tested: pd.DataFrame,
    *,
    layer: int,
    site: Site,
    engine: EngineName,
    das: Das,
    training: Training,
    seed: int,
    saved: Callable[[str], SavedState | None] = lambda _: None,
) -> Iterator[Aligned]:
    """One rotation for each mechanism in the pairs. They share one recording. `saved` has each one's state."""
    bases, sources, rows = encode_pairs(model, prompt, pd.concat([taught, tested]), site)
    runner = open_engine(engine, model, bases, sources, layer)
    taught, tested = taught.assign(row=rows[: len(taught)]), tested.assign(row=rows[len(taught) :])
    tested["unintervened"] = predictions(score(model, [bases[row] for row in tested.row]))
    for mechanism, pairs in taught.groupby("mechanism"):
        swap, curves = train(runner, pairs.row.to_numpy(), indices(pairs.label), das, training, seed, saved(mechanism))
        own = tested[tested.mechanism == mechanism]
        answers = with_scores(own.drop(columns="row"), evaluate(runner, own.row.to_numpy(), swap))
        yield Aligned(mechanism, swap, curves.assign(mechanism=mechanism), answers)


def measure(answers: pd.DataFrame, seed: int) -> dict[str, float]:
    """The interchange intervention accuracy, and what it must be read against."""
    hits = answers.prediction == answers.label
    low, high = interval(hits, answers.occupation, seed)
    return {
        "iia": hits.mean(),
        "iia_low": low,
        "iia_high": high,
        "iia_none": np.mean(answers.unintervened == answers.label),
        "unchanged": np.mean(answers.prediction == answers.unintervened),
        "n": len(answers),
        "stereotype_share": answers.stereotype_share.iloc[0],
    }


def summarise(aligned: Aligned, seed: int, **place: str | int) -> dict[str, object]:
    """A table's row. `place` is the dataset and the layer."""
    swap = aligned.swap
    size = {"mechanism": aligned.mechanism, **place, "dimensions": swap.dimensions}
    return size | measure(aligned.answers, seed) | {"boundary": swap.boundary.item(), "collapsed": swap.collapsed}
