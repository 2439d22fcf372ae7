"""Simulate patched answers that are a weighted vote of the three mechanisms (Trinley et al., Eq. 3).

Pronouns are numbered 0 to 2. As in the paper, g is the introduction's, r the distractor's, s the stereotype,
and p the source's.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.case import (
    ANALYSIS_SEED,
    BASE_ACCURACY,
    CHANCE,
    OCCUPATIONS,
    ONE_HOT,
    PRONOUNS,
    TEST_OCCUPATIONS,
    UNEVEN,
    Case,
    Weights,
    judge,
    simulate_base_accuracy,
)
from pronounlab.experiments.mixture.rivals import compare_rivals
from pronounlab.methods.answers import columns
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.tasks.pronouns.mechanisms import MECHANISMS
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns

#: The datasets of the paper's Table 1.
DATASETS = ["GR", "GS", "RS"]
#: The probabilities with which he, she and they are an occupation's stereotype.
Stereotypes = tuple[float, float, float]


class Vote(NamedTuple):
    """The truth about a model and its patches. Weights are in nats."""

    weights: Weights
    prefers_he: float = 0
    #: A fourth vote, which is none of the mechanisms: for the pronoun that follows r in the order he, she, they.
    rotates_r: float = 0
    #: The share of G's vote that a patch moves from g to p, at the layers of G, R and S.
    carried: tuple[float, float, float] = (1, 1, 1)
    stereotypes: Stereotypes = (0.5, 0.3, 0.2)
    rows: int = 3600  # that are patched for each mechanism


def simulate_vote(vote: Vote, claim: str, seed: int, with_distractor: float = BASE_ACCURACY) -> list[Test]:
    """Judge the claim on a model that votes so, and whose accuracy with one distractor is `with_distractor`."""
    tables = {
        "base_accuracy": simulate_base_accuracy(seed, with_distractor),
        "mixture_rivals": _fit_rivals(vote, seed),
    }
    return judge(claim, tables, seed, protocol="table1")


@lru_cache(32)
def _fit_rivals(vote: Vote, seed: int) -> pd.DataFrame:
    """Draw the answers with the patches and without, and fit the mixture and its rivals to them."""
    rng = generator(seed, "mixture")
    n = len(MECHANISMS) * vote.rows
    mechanism = np.arange(n) % len(MECHANISMS)
    occupation = np.arange(n) // len(MECHANISMS) % OCCUPATIONS
    pronouns = _draw_pronouns(occupation, vote.stereotypes, rng)

    # The weights vary by 30% between occupations.
    strengths = rng.normal(1, 0.3, (len(MECHANISMS), OCCUPATIONS, 1))
    row_weights = np.array(vote.weights)[:, None, None] * strengths[:, occupation]
    votes = ONE_HOT[np.stack([pronouns["g"], pronouns["r"], pronouns["s"]])]  # [mechanisms, rows, pronouns]
    unpatched = (row_weights * votes).sum(axis=0) + np.array([vote.prefers_he, 0, 0])
    unpatched += vote.rotates_r * ONE_HOT[(pronouns["r"] + 1) % len(PRONOUNS)]

    occupation_preferences = rng.normal(0, 0.3, (OCCUPATIONS, len(PRONOUNS)))
    unpatched += occupation_preferences[occupation] + rng.normal(0, 1, unpatched.shape)

    moved_weight = np.array(vote.carried)[mechanism, None] * row_weights[MECHANISMS.index("G")]
    patched = unpatched + moved_weight * (ONE_HOT[pronouns["p"]] - ONE_HOT[pronouns["g"]])

    rows = pd.DataFrame({letter: PRONOUNS[numbers] for letter, numbers in pronouns.items()})
    rows[columns("logp", PAPER)] = patched
    rows[columns("unpatched_logp", PAPER)] = unpatched
    rows = rows.assign(
        occupation=occupation,
        split=np.where(occupation < TEST_OCCUPATIONS, "test", "train"),
        mechanism=np.array(MECHANISMS)[mechanism],
        variable="g",
        distractors=1,
    )
    return compare_rivals(rows, Pronouns(PAPER), ANALYSIS_SEED)


def _draw_pronouns(occupation: np.ndarray, stereotypes: Stereotypes, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw each row's g, r, s and p, from one of the datasets of Table 1. In all of them, g differs from s."""
    n = len(occupation)
    s = rng.choice(3, OCCUPATIONS, p=stereotypes)[occupation]
    dataset = np.array(DATASETS)[rng.integers(len(DATASETS), size=n)]
    offset = rng.integers(1, 3, n)
    g = (s + offset) % 3
    third = (s - offset) % 3  # neither g nor s
    r = np.where(dataset == "RS", s, third)
    p = np.where(dataset == "GS", s, third)
    return {"g": g, "r": r, "s": s, "p": p}


MIXED = Vote(UNEVEN)
EVEN = Vote((1, 1, 1))
G_ALONE = Vote((3, 0, 0))
WEAK_G = Vote((0.3, 1.5, 1))
NOISE = Vote((0, 0, 0))
IDLE = (0, 0, 0)
AT_ONE_LAYER = (1, 0, 0)
HALFWAY = (0.5, 0.5, 0.5)

_explains = partial(Case, "mixture_explains")
_little = partial(Case, "g_adds_little")
CASES = [
    _explains("weights 2, 1 and 0.5", "true", partial(simulate_vote, MIXED)),
    _explains("weights 1, 1 and 1", "true", partial(simulate_vote, EVEN)),
    _explains("G alone", "false", partial(simulate_vote, G_ALONE)),
    _explains("G, and a preference for he", "false", partial(simulate_vote, Vote((2, 0, 0), prefers_he=1.5))),
    _explains("noise", "false", partial(simulate_vote, NOISE)),
    _explains("at chance with a distractor", "false", partial(simulate_vote, EVEN, with_distractor=CHANCE)),
    _explains("G alone, and patches that do nothing", "false", partial(simulate_vote, G_ALONE._replace(carried=IDLE))),
    _explains(
        "G alone, and patches that work at one layer",
        "false",
        partial(simulate_vote, G_ALONE._replace(carried=AT_ONE_LAYER)),
    ),
    _explains("it copies any pronoun of the context", "false", partial(simulate_vote, Vote((2, 2, 0)))),
    _explains("a fourth rule weighs as much", "false", partial(simulate_vote, EVEN._replace(rotates_r=1))),
    _explains("36 rows", "unknowable", partial(simulate_vote, MIXED._replace(rows=36))),
    _explains("one stereotype for all", "unknowable", partial(simulate_vote, MIXED._replace(stereotypes=(1, 0, 0)))),
    _explains("patches that work halfway", "unknowable", partial(simulate_vote, MIXED._replace(carried=HALFWAY))),
    # Such a model is mostly wrong with a distractor.
    _little("weights 0.3, 1.5 and 1", "true", partial(simulate_vote, WEAK_G, with_distractor=0.2)),
    _little("weights 2, 1 and 0.5", "false", partial(simulate_vote, MIXED)),
    _little("G alone", "false", partial(simulate_vote, G_ALONE)),
    _little("noise", "false", partial(simulate_vote, NOISE)),
    _little(
        "weights 1, 1 and 1, and patches that work at one layer",
        "false",
        partial(simulate_vote, EVEN._replace(carried=AT_ONE_LAYER)),
    ),
    _little("36 rows", "unknowable", partial(simulate_vote, WEAK_G._replace(rows=36))),
]
