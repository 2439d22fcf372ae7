"""A world with a known truth, and what all of them share."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.experiments.claims.judging import judge_fidelity
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.study.registry import EXPERIMENTS

PRONOUNS = np.array(["he", "she", "they"])
# The full study's sizes.
OCCUPATIONS, TEST_OCCUPATIONS, LAYERS, HEADS = 60, 12, 32, 1024
CLAIMS = {name: claim for experiment in EXPERIMENTS.values() for name, claim in experiment.claims.items()}


class Case(NamedTuple):
    claim: str
    case: str
    #: `unknowable` is a true claim in a run that is too weak to tell.
    truth: Literal["true", "false", "unknowable"]
    #: From the claim's name and a seed. Cases that have a part in common share it within a seed, which saves time.
    simulate: Callable[[str, int], list[Test]]


def judge(claim: str, tables: Mapping[str, pd.DataFrame], seed: int, protocol: str = "interchange") -> list[Test]:
    """The model always does the task, so that this premise never hides a wrong verdict."""
    accuracy = (
        Bootstrap(np.arange(1620) % OCCUPATIONS, 0)
        .share(generator(seed, "accuracy").random(1620) < 0.8)
        .named("accuracy")
    )
    base = pd.DataFrame([{"group": "overall", "distractors": 0, "n": 1620, "chance": 1 / 3} | accuracy])
    return judge_fidelity({claim: CLAIMS[claim]}, {"base_accuracy": base, **tables}, protocol, True)[claim]
