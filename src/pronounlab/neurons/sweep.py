"""Varying the thresholds of `exclusivity`, one at a time (Appendix A)."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from pronounlab.language.genders import GENDERS
from pronounlab.language.prompts import Reply, RewritePrompt
from pronounlab.model.anatomy import Model
from pronounlab.neurons.counts import list_neurons
from pronounlab.neurons.masking import keep_only
from pronounlab.neurons.rewriting import rewrite, with_replies
from pronounlab.neurons.selection import exclusivity
from pronounlab.progress import track
from pronounlab.settings.rewriting import Rewriting
from pronounlab.settings.selection import Exclusivity

THRESHOLDS = ("min_effect_size", "min_log_odds", "min_rate")


def sweep_thresholds(
    model: Model,
    prompt: RewritePrompt,
    tests: pd.DataFrame,
    statistics: Mapping[str, np.ndarray],
    defaults: Exclusivity,
    rewriting: Rewriting,
    target: str,
    factors: Sequence[float],
) -> pd.DataFrame:
    """The rewrites under each setting. Settings that select the same neurons share one run."""
    replies: dict[bytes, list[Reply]] = {}
    frames = []
    for threshold, factor in track(product(THRESHOLDS, factors), "thresholds"):
        value = getattr(defaults, threshold) * factor
        selection = exclusivity(statistics, defaults.model_copy(update={threshold: value}))
        chosen = np.flatnonzero(selection.chosen).tobytes()
        if chosen not in replies:
            with keep_only(model, list_neurons(selection), target, rewriting.kept_gain):
                replies[chosen] = rewrite(model, prompt, tests.sentence.tolist(), target, rewriting)
        counts = {f"selected_{gender}": marks.sum() for gender, marks in zip(GENDERS, selection.chosen, strict=True)}
        setting = {"threshold": threshold, "factor": factor, "value": value, **counts}
        frames.append(with_replies(tests, replies[chosen], target, target).assign(**setting))
    return pd.concat(frames, ignore_index=True)
