"""An interchange intervention accuracy, and what it must be read against."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.methods.answers import indices, predictions, with_scores
from pronounlab.methods.intervals import Bootstrap

#: The controls that a rotation should beat.
NULLS = ("none", "majority", "random", "other_source")
#: Neither further one is a null: an unread copy of a true variable lifts `permuted` to 1, and `full` is a reference.
CONTROLS = (*NULLS, "permuted", "full")


def permute(labels: pd.Series, options: Sequence[str]) -> pd.Series:
    """Each option to the next, and the last to the first."""
    return labels.map(dict(zip(options, [*options[1:], options[0]], strict=True)))


def tabulate_answers(pairs: pd.DataFrame, scores: Mapping[str, np.ndarray], options: Sequence[str]) -> pd.DataFrame:
    """`scores` are [rows, options], or [draws, rows, options], under the `subspace`, `none`, and any other controls.

    A `margin` is log P(the source's value) - log P(the base's value), and a `hit` how often the label won.
    """
    label, source, base = (indices(pairs[column], options) for column in ("label", "source_value", "base_value"))
    rows = np.arange(len(pairs))
    found = {"unintervened": predictions(scores["none"], options), "loss": -scores["subspace"][rows, label]}
    for name, own in scores.items():
        draws = own.reshape(-1, *own.shape[-2:])
        found[f"margin_{name}"] = (draws[:, rows, source] - draws[:, rows, base]).mean(axis=0)
        found[f"hit_{name}"] = (draws.argmax(axis=-1) == label).mean(axis=0)
    return with_scores(pairs.join(pd.DataFrame(found, pairs.index)), scores["subspace"], options)


def measure(answers: pd.DataFrame, seed: int, cluster: str, notes: Sequence[str] = ()) -> dict[str, Any]:
    """`answers` has each row's `prediction`, and how often each control hit its label, as `hit_<control>`.

    `advantage_<null>` is the IIA less that null, and `advantage` the same for the best of them. Intervals resample
    the column `cluster`, and the constant columns `notes` are copied.
    """
    bootstrap, hits = Bootstrap(answers[cluster], seed), answers.prediction == answers.label
    controls = {name: answers[f"hit_{name}"] for name in CONTROLS if f"hit_{name}" in answers}
    controls = {
        "majority": answers.label == answers.label.mode()[0],
        **controls,
        "none": answers.unintervened == answers.label,
    }
    advantages = {name: bootstrap.difference(hits, controls[name]) for name in NULLS if name in controls}
    best = min(advantages, key=lambda name: advantages[name].value)
    metrics = {
        **bootstrap.share(hits).named("iia"),
        **{f"iia_{name}": controls[name].mean() if name in controls else np.nan for name in CONTROLS},
        "best_null": controls[best].mean(),
        **advantages[best].named("advantage"),
        "unchanged": np.mean(answers.prediction == answers.unintervened),
        "n": len(answers),
        "chance": 1 / sum(column.startswith("logp_") for column in answers),
        **{note: answers[note].iloc[0] for note in notes},
    }
    for name, advantage in advantages.items():
        metrics |= advantage.named(f"advantage_{name}")
    return metrics | (natural_use(answers, bootstrap) if "margin_text" in answers else {})


def natural_use(answers: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Any]:
    """Whether the model itself reads what the subspace holds (Makelov et al., 2023). An effect is a margin's change.

    `built` is how far the subspace's share passes 1 while its complement's is below 0, whichever is less.
    """
    text, full, own, complement, random, other = (
        bootstrap.mean(answers[f"margin_{name}"] - answers.margin_none)
        for name in ("text", "full", "subspace", "complement", "random", "other_source")
    )
    share, rest = (part / np.where(full == 0, np.nan, full) for part in (own, complement))
    statistics = {"effect_text": text, "effect_full": full, "effect_subspace": own, "share": share}
    statistics |= {"share_complement": rest, "built": np.minimum(share - 1, -rest)}
    statistics |= {"effect_over_random": own - random, "effect_over_other_source": own - other}
    metrics = {"iia_text": answers.hit_text.mean()}
    for name, statistic in statistics.items():
        metrics |= bootstrap.estimate(statistic).named(name)
    return metrics


def with_other_sources(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs, and then the same again with their other sources."""
    return pd.concat([pairs, pairs.assign(source=pairs.other_source, source_spans=pairs.other_source_spans)])
