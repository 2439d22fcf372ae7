"""Define a case, which is a simulated world with a known truth, and what all the worlds share."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.experiments.claims.judging import judge_fidelity
from pronounlab.methods.intervals import Bootstrap
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.study.registry import EXPERIMENTS

PRONOUNS = np.array(["he", "she", "they"])
#: Row i is the vote of a mechanism that names pronoun i.
ONE_HOT = np.eye(len(PRONOUNS))
CHANCE = 1 / len(PRONOUNS)

#: The weights of the mechanisms G, R and S in a vote, in nats.
Weights = tuple[float, float, float]
UNEVEN: Weights = (2, 1, 0.5)

# The full study's sizes.
OCCUPATIONS = 60
TEST_OCCUPATIONS = 12
BEHAVIOUR_ROWS = 1620
LAYERS = 32
HEADS = 1024  # in all layers together

#: Unless its case says otherwise, a simulated model does the task, so that this premise hides no wrong verdict.
BASE_ACCURACY = 0.8
#: Only the world changes with a run's seed. Its analysis always resamples by this one.
ANALYSIS_SEED = 0

CLAIMS = {name: claim for experiment in EXPERIMENTS.values() for name, claim in experiment.claims.items()}


class Case(NamedTuple):
    """A world in which one claim is known to be true or false."""

    claim: str
    case: str  # the world, in words
    #: `unknowable` is a true claim in a run that is too weak to tell.
    truth: Literal["true", "false", "unknowable"]
    #: This draws the world and gives the claim's tests, from the claim's name and a seed.
    #: Cases that have a part in common share it within a seed, which saves time.
    simulate: Callable[[str, int], list[Test]]


def judge(claim: str, tables: Mapping[str, pd.DataFrame], seed: int, protocol: str = "interchange") -> list[Test]:
    """Judge a claim about pronoun fidelity on simulated tables, by the study's own rule."""
    evidence = {"base_accuracy": simulate_base_accuracy(seed), **tables}
    return judge_fidelity({claim: CLAIMS[claim]}, evidence, protocol, True)[claim]


@lru_cache(8)
def simulate_base_accuracy(seed: int, with_distractor: float = BASE_ACCURACY) -> pd.DataFrame:
    """Draw the table `base_accuracy`, with no distractor and with one."""
    difficulties = generator(seed, "accuracy").random(BEHAVIOUR_ROWS)
    bootstrap = Bootstrap(np.arange(BEHAVIOUR_ROWS) % OCCUPATIONS, ANALYSIS_SEED)
    rows = []
    for distractors, true_accuracy in enumerate([BASE_ACCURACY, with_distractor]):
        accuracy = bootstrap.share(difficulties < true_accuracy)
        labels = {"group": "overall", "distractors": distractors, "n": BEHAVIOUR_ROWS, "chance": CHANCE}
        rows.append(labels | accuracy.named("accuracy"))
    return pd.DataFrame(rows)
