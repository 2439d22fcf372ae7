"""Test whether a model does a task at all. A verdict needs that, but a map can also show where a model fails."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.methods.hypotheses import effect
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.verdicts import SUPPORTED, SampleSize, Test, above, read_estimate

#: The accuracy's whole interval must lie this far above chance.
MARGIN = 0.05
#: From this far above chance, an accuracy that fails the test is put down to too few pairs.
PROMISING = 0.25

#: A row that `describe_ability` gave.
Ability = Mapping[str, Any]


def describe_ability(
    base_scores: np.ndarray,
    source_scores: np.ndarray,
    groups: pd.Series,
    chance: float,
    seed: int,
    source_answers: np.ndarray | int = 1,
    source_has_answer: np.ndarray | bool = True,
) -> dict[str, Any]:
    """Measure how often the model gives each prompt its answer, and how far the source's text moves the answer.

    Both scores are [pairs, options] log-probabilities, with the base's answer first and the source's at the index
    `source_answers`. `accuracy` is over the bases and, of the pairs where `source_has_answer`, the sources.
    `effect_text` is the mean change in log P(source's answer) - log P(base's answer), from the base's text to the
    source's. Intervals resample the pairs' `groups`.
    """
    base_hits = base_scores.argmax(axis=1) == 0
    is_judged = np.broadcast_to(source_has_answer, len(groups))
    source_hits = (source_scores.argmax(axis=1) == source_answers)[is_judged]
    over_prompts = Bootstrap(pd.concat([groups, groups[is_judged]]), seed)
    accuracy = over_prompts.share(np.concatenate([base_hits, source_hits]))

    changes = effect(source_scores, base_scores, source_answers)
    over_pairs = Bootstrap(groups, seed)
    text_effect = over_pairs.estimate(over_pairs.mean(changes))
    return {
        "n": len(groups),
        **accuracy.named("accuracy"),
        "base_accuracy": base_hits.mean(),
        "source_accuracy": source_hits.mean() if is_judged.any() else np.nan,
        "chance": chance,
        **text_effect.named("effect_text"),
    }


def judge_ability(ability: Ability, sample: SampleSize | None = None, task: str = "the task") -> Test:
    """Test whether the model does the task. Verdicts and warnings all go by this test.

    `sample` is what a remedy asks for more of, which by default is the task's pairs.
    """
    wording = f"the model [does|does not do] {task} better than chance"
    if sample is None:
        sample = SampleSize(ability["n"], unit="pairs", source="their number")
    return above(wording, read_estimate(ability, "accuracy"), ability["chance"] + MARGIN, sample)


def is_able(ability: Ability) -> bool:
    return judge_ability(ability).verdict == SUPPORTED


def doubt_ability(model: str, task: str, ability: Ability) -> str | None:
    """Word the warning for a model that is not shown to do the task. An able model gets none."""
    if is_able(ability):
        return None
    accuracy = ability["accuracy"]
    chance = ability["chance"]
    evidence = f"it is right on {accuracy:.0%} of the prompts, and chance is {chance:.0%}"
    if accuracy >= chance + PROMISING:
        return f"{model} may not do this task, {task}, which has too few pairs to tell: {evidence}."
    return f"{model} may not do this task, {task}: {evidence}. Its effects show what moves its answers, right or wrong."
