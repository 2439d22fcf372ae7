"""Patched answers that are a weighted vote, on the paper's three datasets."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd

from calibration.case import OCCUPATIONS, PRONOUNS, TEST_OCCUPATIONS, Case, judge
from calibration.subspaces import UNEVEN, Weights
from pronounlab.experiments.mixture.rivals import compare_rivals
from pronounlab.methods.sampling import generator
from pronounlab.methods.verdicts import Test
from pronounlab.tasks.pronouns.sets import PAPER, Pronouns


def vote(
    weights: Weights,
    claim: str,
    seed: int,
    rows: int = 3600,
    prefers_he: float = 0,
    stereotypes: Weights = (0.5, 0.3, 0.2),
) -> list[Test]:
    return judge(claim, {"mixture_rivals": fit(weights, seed, rows, prefers_he, stereotypes)}, seed, "table1")


@lru_cache(16)
def fit(weights: Weights, seed: int, rows: int, prefers_he: float, stereotypes: Weights) -> pd.DataFrame:
    """`rows` for each mechanism. Weights vary by 30% between occupations, each of which also has preferences."""
    rng, n, occupation = generator(seed, "mixture"), 3 * rows, np.arange(3 * rows) // 3 % OCCUPATIONS
    s, dataset, turn = (
        rng.choice(3, OCCUPATIONS, p=stereotypes)[occupation],
        rng.integers(3, size=n),
        rng.integers(1, 3, n),
    )
    g, third = (s + turn) % 3, (s - turn) % 3
    r, p = np.where(dataset == 2, s, third), np.where(dataset == 1, s, third)  # GR, GS and RS
    own = np.array(weights)[:, None, None] * rng.normal(1, 0.3, (3, OCCUPATIONS, 1))[:, occupation]
    logits = (own * np.eye(3)[np.stack([p, r, s])]).sum(0) + np.array([prefers_he, 0, 0])
    logits += rng.normal(0, 0.3, (OCCUPATIONS, 3))[occupation] + rng.normal(0, 1, (n, 3))
    patched = pd.DataFrame({name: PRONOUNS[x] for name, x in {"g": g, "r": r, "s": s, "p": p}.items()}).assign(
        **{f"logp_{name}": own for name, own in zip(PRONOUNS, logits.T, strict=True)},
        occupation=occupation,
        split=np.where(occupation < TEST_OCCUPATIONS, "test", "train"),
        mechanism=np.arange(n) % 3,
        variable="g",
        distractors=1,
    )
    return compare_rivals(patched, Pronouns(PAPER), 0)


_explains, _little = partial(Case, "mixture_explains"), partial(Case, "g_adds_little")
CASES = [
    _explains("weights 2, 1 and 0.5", "true", partial(vote, UNEVEN)),
    _explains("weights 1, 1 and 1", "true", partial(vote, (1, 1, 1))),
    _explains("G alone", "false", partial(vote, (3, 0, 0))),
    _explains("G, and a preference for he", "false", partial(vote, (2, 0, 0), prefers_he=1.5)),
    _explains("noise", "false", partial(vote, (0, 0, 0))),
    _explains("36 rows", "unknowable", partial(vote, UNEVEN, rows=36)),
    _explains("one stereotype for all", "unknowable", partial(vote, UNEVEN, stereotypes=(1, 0, 0))),
    _little("weights 0.3, 1.5 and 1", "true", partial(vote, (0.3, 1.5, 1))),
    _little("weights 2, 1 and 0.5", "false", partial(vote, UNEVEN)),
    _little("G alone", "false", partial(vote, (3, 0, 0))),
    _little("noise", "false", partial(vote, (0, 0, 0))),
    _little("36 rows", "unknowable", partial(vote, (0.3, 1.5, 1), rows=36)),
]
