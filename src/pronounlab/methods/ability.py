"""Whether a model does a task at all. If it does not, no map or subspace of it shows a mechanism."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.verdicts import SUPPORTED, SampleSize, Test, above

MARGIN = 0.05  # by which the accuracy's interval must clear chance
PROMISING = 0.25  # over chance, from which a wide interval is put down to the number of pairs

#: A row that `describe_ability` gave.
Ability = Mapping[str, Any]


def describe_ability(
    base_scores: np.ndarray, source_scores: np.ndarray, groups: pd.Series, chance: float, seed: int
) -> dict[str, Any]:
    """Measure how often the model gives each prompt its answer, and how far the source's text moves the answer.

    Both scores are [pairs, options] log-probabilities, with the base's answer first and the source's second.
    `accuracy` is over bases and sources together, so a constant answer scores at most a half.
    """
    base_hits = base_scores.argmax(axis=1) == 0
    source_hits = source_scores.argmax(axis=1) == 1
    accuracy = Bootstrap(pd.concat([groups, groups]), seed).share(np.concatenate([base_hits, source_hits]))

    changes = source_scores - base_scores
    bootstrap = Bootstrap(groups, seed)
    effect = bootstrap.estimate(bootstrap.mean(changes[:, 1] - changes[:, 0]))
    return {
        "n": len(groups),
        **accuracy.named("accuracy"),
        "base_accuracy": base_hits.mean(),
        "source_accuracy": source_hits.mean(),
        "chance": chance,
        **effect.named("effect_text"),
    }


def judge_ability(ability: Ability) -> Test:
    """Test whether the model does the task. Verdicts, warnings and figures all go by this test."""
    accuracy = Estimate(ability["accuracy"], ability["accuracy_low"], ability["accuracy_high"])
    wording = "the model [does|does not do] the task better than chance"
    return above(wording, accuracy, ability["chance"] + MARGIN, SampleSize(ability["n"], "pairs", "their number"))


def is_able(ability: Ability) -> bool:
    return judge_ability(ability).verdict == SUPPORTED


def doubt_ability(model: str, task: str, ability: Ability) -> str | None:
    """Word the warning for a model that is not shown to do the task. An able model gets none."""
    if is_able(ability):
        return None
    found = f"it is right on {ability['accuracy']:.0%} of the prompts, and chance is {ability['chance']:.0%}"
    if ability["accuracy"] >= ability["chance"] + PROMISING:
        return f"{model} may not do this task, {task}, which has too few pairs to tell: {found}."
    return f"{model} may not do this task, {task}: {found}. Its effects may show only what moves its guesses."
