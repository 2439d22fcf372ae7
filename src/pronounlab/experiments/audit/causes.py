"""Weigh what draws a model to a pronoun, by a regression on the built-in sentences that have two people.

For a question q and an option o, with each cause 1 where it holds and else 0:

    log p(q, o) = level(q) + default(o) + sum over the causes c of effect(c) * c(q, o)

Someone who is alone is left out, because their pronoun is the latest one too.
"""

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.tasks.audit.causes import CAUSES, list_causes


def weigh_causes(scored: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the table `audit_causes`: each `effect` in nats, with its interval. The defaults sum to 0."""
    options = list_causes(scored[scored.other != ""])
    if options.empty:
        return pd.DataFrame(columns=["cause", "pronouns", "n", "effect", "effect_low", "effect_high"])
    sets = list(options.option.unique())

    # The first set's default is held at 0 while fitting, since the levels would absorb a shift of all.
    defaults = {name: options.option == name for name in sets[1:]}
    regressors = pd.concat([options[list(CAUSES)], pd.DataFrame(defaults)], axis=1).astype(float)
    bootstrap = Bootstrap(options.cluster, seed)
    weights = _fit(bootstrap, _centre(regressors, options.question), _centre(options.logp, options.question))

    effects = {(cause, ""): weights[:, index] for index, cause in enumerate(CAUSES)}
    effects["own_over_other", ""] = effects["own", ""] - effects["other", ""]
    by_set = np.pad(weights[:, len(CAUSES) :], ((0, 0), (1, 0)))
    for index, name in enumerate(sets):
        effects["default", name] = by_set[:, index] - by_set.mean(axis=1)

    rows = []
    for (cause, pronouns), statistic in effects.items():
        effect = _estimate(bootstrap, statistic)
        rows.append({"cause": cause, "pronouns": pronouns, "n": options.question.nunique(), **effect.named("effect")})
    return pd.DataFrame(rows)


def _centre(values: pd.DataFrame | pd.Series, questions: pd.Series) -> np.ndarray:
    """Take each question's mean away, which is the same as fitting its level."""
    return np.asarray(values - values.groupby(questions).transform("mean"), float)


def _fit(bootstrap: Bootstrap, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Solve X'X w = X'y in the sample and in each resample, for x [rows, regressors] and y [rows].

    This gives [1 + resamples, regressors], which is NaN where the sentences cannot tell the regressors apart.
    """
    gram = bootstrap.sum(x[:, :, None] * x[:, None, :])
    moments = bootstrap.sum(x * y[:, None])
    is_determined = np.linalg.matrix_rank(gram, hermitian=True) == x.shape[1]
    weights = np.full(moments.shape, np.nan)
    weights[is_determined] = np.linalg.solve(gram[is_determined], moments[is_determined, :, None])[..., 0]
    return weights


def _estimate(bootstrap: Bootstrap, statistic: np.ndarray) -> Estimate:
    """Where some resample has no solution, the sentences are too few, and the interval is unbounded."""
    if np.isnan(statistic).any():
        return Estimate(statistic[0], -np.inf, np.inf)
    return bootstrap.estimate(statistic)
