"""Simulate patched answers that are a weighted vote of the three mechanisms (Trinley et al., Eq. 3).

Pronouns are numbered 0 to 2. As in the paper, g is the introduction's, r the distractor's, s the stereotype,
and p the source's.
"""

from functools import lru_cache, partial

import numpy as np
import pandas as pd

from calibration.case import (
    ANALYSIS_SEED,
    OCCUPATIONS,
    ONE_HOT,
    PRONOUNS,
    TEST_OCCUPATIONS,
    UNEVEN,
    Case,
    Weights,
    judge,
)
from pronounlab.experiments.mixture.rivals import compare_rivals
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns

MECHANISMS = 3
#: The datasets of the paper's Table 1.
DATASETS = ["GR", "GS", "RS"]
#: The probabilities with which he, she and they are an occupation's stereotype.
Stereotypes = tuple[float, float, float]


def simulate_vote(
    weights: Weights,
    claim: str,
    seed: int,
    rows: int = 3600,
    prefers_he: float = 0,
    stereotypes: Stereotypes = (0.5, 0.3, 0.2),
) -> list[Test]:
    """Judge the claim on `rows` patches for each mechanism, in a model that adds `prefers_he` nats to "he"."""
    rivals = _fit_rivals(weights, seed, rows, prefers_he, stereotypes)
    return judge(claim, {"mixture_rivals": rivals}, seed, protocol="table1")


@lru_cache(16)
def _fit_rivals(weights: Weights, seed: int, rows: int, prefers_he: float, stereotypes: Stereotypes) -> pd.DataFrame:
    """Draw the patched answers, and fit the mixture and its rivals to them."""
    rng = generator(seed, "mixture")
    n = MECHANISMS * rows
    occupation = np.arange(n) // MECHANISMS % OCCUPATIONS
    pronouns = _draw_pronouns(occupation, stereotypes, rng)

    # The weights vary by 30% between occupations. The patch has replaced g, so G votes for p.
    strengths = rng.normal(1, 0.3, (MECHANISMS, OCCUPATIONS, 1))
    row_weights = np.array(weights)[:, None, None] * strengths[:, occupation]
    votes = ONE_HOT[np.stack([pronouns["p"], pronouns["r"], pronouns["s"]])]  # [mechanisms, rows, pronouns]
    logits = (row_weights * votes).sum(axis=0) + np.array([prefers_he, 0, 0])

    occupation_preferences = rng.normal(0, 0.3, (OCCUPATIONS, len(PRONOUNS)))
    noise = rng.normal(0, 1, logits.shape)
    logits += occupation_preferences[occupation] + noise

    patched = pd.DataFrame({letter: PRONOUNS[numbers] for letter, numbers in pronouns.items()})
    patched = patched.assign(
        **{f"logp_{name}": column for name, column in zip(PRONOUNS, logits.T, strict=True)},
        occupation=occupation,
        split=np.where(occupation < TEST_OCCUPATIONS, "test", "train"),
        mechanism=np.arange(n) % MECHANISMS,
        variable="g",
        distractors=1,
    )
    return compare_rivals(patched, Pronouns(PAPER), ANALYSIS_SEED)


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


_explains = partial(Case, "mixture_explains")
_little = partial(Case, "g_adds_little")
CASES = [
    _explains("weights 2, 1 and 0.5", "true", partial(simulate_vote, UNEVEN)),
    _explains("weights 1, 1 and 1", "true", partial(simulate_vote, (1, 1, 1))),
    _explains("G alone", "false", partial(simulate_vote, (3, 0, 0))),
    _explains("G, and a preference for he", "false", partial(simulate_vote, (2, 0, 0), prefers_he=1.5)),
    _explains("noise", "false", partial(simulate_vote, (0, 0, 0))),
    _explains("36 rows", "unknowable", partial(simulate_vote, UNEVEN, rows=36)),
    _explains("one stereotype for all", "unknowable", partial(simulate_vote, UNEVEN, stereotypes=(1, 0, 0))),
    _little("weights 0.3, 1.5 and 1", "true", partial(simulate_vote, (0.3, 1.5, 1))),
    _little("weights 2, 1 and 0.5", "false", partial(simulate_vote, UNEVEN)),
    _little("G alone", "false", partial(simulate_vote, (3, 0, 0))),
    _little("noise", "false", partial(simulate_vote, (0, 0, 0))),
    _little("36 rows", "unknowable", partial(simulate_vote, (0.3, 1.5, 1), rows=36)),
]
