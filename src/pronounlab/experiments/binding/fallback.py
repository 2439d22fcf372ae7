"""Find what a model's answers follow, with the pointer intact and with it set to its midpoint.

A *cue* marks some of a row's options. Each gets the share of the answers that it marks, and a weight in nats, which
`methods.regression` defines.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.binding.effects import under_edit
from pronounlab.experiments.caveats import NEARLY_CONSTANT
from pronounlab.methods.answers import columns, indices, options_of
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.regression import fit_cue_weights

#: The direction and the edit of each state of the pointer.
STATES = {"intact": ("none", "none"), "midpoint": ("pointer", "midpoint"), "random_midpoint": ("random", "midpoint")}


def tabulate_fallback(edited: pd.DataFrame, stereotypes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return a line for each state of the `pointer` and each `cue`, with its `share`, `chance` and `weight`."""
    options = options_of(edited)
    edited = edited.assign(s=edited.occupation.map(stereotypes.set_index("occupation").pronoun))
    lines = []
    for state, (direction, edit) in STATES.items():
        answers = under_edit(edited, direction, edit)
        bootstrap = Bootstrap(answers.occupation, seed)
        cues = mark_cues(answers, options)
        weights = _weigh_cues(answers, {name: cues[name] for name in _separable(answers, cues)}, seed)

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


def _weigh_cues(answers: pd.DataFrame, cues: dict[str, np.ndarray], seed: int) -> dict[str, Estimate]:
    """Estimate each cue's weight. The constants are known only up to a common shift, and come out with a sum of 0."""
    scores = answers[columns("logp", options_of(answers))].to_numpy(float)  # [rows, options]
    row_count, option_count = scores.shape
    row_of_line = np.arange(row_count).repeat(option_count)
    marks = np.column_stack([cue.ravel() for cue in cues.values()])
    bootstrap = Bootstrap(answers.occupation.iloc[row_of_line], seed)
    fit = fit_cue_weights(marks, scores.ravel(), row_of_line, bootstrap)
    return {name: bootstrap.estimate(fit.weights[:, index]) for index, name in enumerate(cues)}
