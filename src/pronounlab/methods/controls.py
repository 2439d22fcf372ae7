"""An interchange intervention accuracy, and what it must be read against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.methods.intervals import Bootstrap

#: The controls that a rotation should beat. `full`, the whole vector, is a reference and no null.
NULLS = ("none", "majority", "random", "other_source", "permuted")
CONTROLS = (*NULLS, "full")


def permute(labels: pd.Series, options: Sequence[str]) -> pd.Series:
    """Each option to the next, and the last to the first."""
    return labels.map(dict(zip(options, [*options[1:], options[0]], strict=True)))


def measure(answers: pd.DataFrame, seed: int, cluster: str, notes: Sequence[str] = ()) -> dict[str, Any]:
    """`answers` has each row's `prediction`, and how often each control hit its label, as `hit_<control>`.

    `advantage` is the IIA less the best of the nulls that were run, chosen anew in each resample. Intervals
    resample the column `cluster`, and the constant columns `notes` are copied.
    """
    bootstrap, hits = Bootstrap(answers[cluster], seed), answers.prediction == answers.label
    answers = answers.assign(
        hit_none=answers.unintervened == answers.label, hit_majority=answers.label == answers.label.mode()[0]
    )
    controls = {name: bootstrap.mean(answers[f"hit_{name}"]) for name in CONTROLS if f"hit_{name}" in answers}
    best = np.max([controls[name] for name in NULLS if name in controls], axis=0)
    return {
        **bootstrap.share(hits).named("iia"),
        **{f"iia_{name}": controls[name][0] if name in controls else np.nan for name in CONTROLS},
        "best_null": best[0],
        **bootstrap.estimate(bootstrap.mean(hits) - best).named("advantage"),
        "unchanged": np.mean(answers.prediction == answers.unintervened),
        "n": len(answers),
        "chance": 1 / sum(column.startswith("logp_") for column in answers),
        **{note: answers[note].iloc[0] for note in notes},
    }


def with_other_sources(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs, and then the same again with their other sources."""
    return pd.concat([pairs, pairs.assign(source=pairs.other_source, source_spans=pairs.other_source_spans)])
