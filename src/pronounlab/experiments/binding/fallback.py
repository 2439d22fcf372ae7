"""Find what a model's answers follow, with the pointer intact and with it set to its midpoint.

A *cue* marks some of a row's options. Each gets the share of the answers that it marks, and a weight in nats:

    log P(option) = the row's level + the sum of the weights of the cues that mark the option
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.caveats import NEARLY_CONSTANT
from pronounlab.methods.answers import columns, indices
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.tasks.pronouns.groups import options_of

#: The direction and the edit of each state of the pointer.
STATES = {"intact": ("none", "none"), "midpoint": ("pointer", "midpoint"), "random_midpoint": ("random", "midpoint")}
#: The fit ignores a combination of cues whose eigenvalue is below this fraction of the largest, which is rounding.
NEGLIGIBLE = 1e-10


def tabulate_fallback(edited: pd.DataFrame, stereotypes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return a line for each state of the `pointer` and each `cue`, with its `share`, `chance` and `weight`."""
    options = options_of(edited)
    edited = edited.assign(s=edited.occupation.map(stereotypes.set_index("occupation").pronoun))
    lines = []
    for state, (direction, edit) in STATES.items():
        answers = edited[(edited.direction == direction) & (edited.edit == edit)]
        bootstrap = Bootstrap(answers.occupation, seed)
        cues = mark_cues(answers, options)
        scores = answers[columns("logp", options)].to_numpy()
        weights = _fit_weights({name: cues[name] for name in _separable(answers, cues)}, scores, bootstrap)

        for name, marks in cues.items():
            is_followed = marks[np.arange(len(answers)), indices(answers.prediction, options)]
            line = {"pointer": state, "cue": name, "n": len(answers), "chance": marks.mean()}
            line |= bootstrap.share(is_followed).named("share")
            line |= weights.get(name, Estimate(np.nan, np.nan, np.nan)).named("weight")
            lines.append(line)
    return pd.DataFrame(lines)


def mark_cues(answers: pd.DataFrame, options: Sequence[str]) -> dict[str, np.ndarray]:
    """Return which options each cue marks, as [rows, options] truth values.

    `own` marks the right pronoun, `mentioned` all that the passage has, `latest` the last of those, `stereotype` the
    occupation's, and a constant such as `always he` that pronoun.
    """

    def marks(pronouns: Sequence[str]) -> np.ndarray:
        return np.asarray(np.asarray(pronouns)[:, None] == np.asarray(options))

    is_third_person = (answers.people == 3).to_numpy()[:, None] & marks(answers.t)
    cues = {
        "own": marks(answers.p),
        "mentioned": marks(answers.p) | marks(answers.q) | is_third_person,
        "latest": marks(answers.latest),
        "stereotype": marks(answers.s),
    }
    return cues | {f"always {option}": marks([option] * len(answers)) for option in options}


def _separable(answers: pd.DataFrame, cues: dict[str, np.ndarray]) -> list[str]:
    """Name the cues that can have a weight: not one that marks every option, nor a stereotype that hardly varies."""
    names = [name for name, marks in cues.items() if not marks.all()]
    if answers.s.value_counts(normalize=True).max() >= NEARLY_CONSTANT:
        names.remove("stereotype")
    return names


def _fit_weights(cues: dict[str, np.ndarray], scores: np.ndarray, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Fit the weights by least squares, in the sample and in each resample. `scores` is [rows, options].

    Taking each row's mean away fits its level. The constants are then known only up to a common shift, and the
    pseudoinverse chooses the one that makes them sum to 0.
    """
    x = np.stack(list(cues.values()), axis=-1).astype(float)  # [rows, options, cues]
    x -= x.mean(axis=1, keepdims=True)
    gram = bootstrap.sum(np.einsum("roc,rod->rcd", x, x))
    moments = bootstrap.sum(np.einsum("roc,ro->rc", x, scores))
    weights = np.einsum("bcd,bd->bc", np.linalg.pinv(gram, NEGLIGIBLE, hermitian=True), moments)
    return {name: bootstrap.estimate(weights[:, index]) for index, name in enumerate(cues)}
