"""Weigh what draws a model to a pronoun, by a regression on the built-in sentences that have two people.

For a question q and an option o, with each cause 1 where it holds and else 0:

    log p(q, o) = level(q) + default(o) + sum over the causes c of effect(c) * c(q, o)

Someone who is alone is left out, because their pronoun is the latest one too.
"""

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.methods.regression import fit_cue_weights
from pronounlab.tasks.audit.causes import CAUSES, list_causes


def weigh_causes(scored: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the table `audit_causes`: each `effect` in nats, with its interval. The defaults sum to 0."""
    options = list_causes(scored[scored.other != ""])
    if options.empty:
        return pd.DataFrame(columns=["cause", "pronouns", "n", "effect", "effect_low", "effect_high"])
    sets = list(options.option.unique())

    # The first set's default is held at 0 while fitting, since the levels would absorb a shift of all.
    defaults = {name: options.option == name for name in sets[1:]}
    marks = pd.concat([options[list(CAUSES)], pd.DataFrame(defaults)], axis=1).to_numpy(float)
    bootstrap = Bootstrap(options.cluster, seed)
    fit = fit_cue_weights(marks, options.logp.to_numpy(float), options.question.to_numpy(), bootstrap)
    weights = np.where(fit.is_determined[:, None], fit.weights, np.nan)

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


def _estimate(bootstrap: Bootstrap, statistic: np.ndarray) -> Estimate:
    """Give an effect its interval, which is unbounded if some resample cannot tell the causes apart."""
    if np.isnan(statistic).any():
        return Estimate(statistic[0], -np.inf, np.inf)
    return bootstrap.estimate(statistic)
