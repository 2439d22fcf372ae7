"""Measure the interchange intervention accuracy (IIA), and the controls that it must be read against.

The IIA is the share of pairs whose likeliest option, after the interchange, is their label (Trinley et al., 2.2).
Each control scores the same pairs under another condition:

    none          no intervention
    majority      no model: the answer is always the commonest label
    random        random subspaces of the same size
    other_source  the subspace, from a source with another value: a third one, or failing that the base's
    permuted      a second subspace, trained and scored on the wrong labels that `permute` gives
    full          the whole vector
    complement    all but the subspace
    text          no intervention, on the source's own text

Three more are *look-alikes*, which pass for a mechanism wherever the label is the source's own word and answer:

    word             the whole vector at the same token in layer 0, if base and source have different tokens there
    answer           the span of the directions that raise the logits of the pair's options
    other_mechanism  the best of the other mechanisms' subspaces at the same layer

A pair changes one variable, such as the word that names a person, whose *value* on each side is one of the options.
The *label* is the answer that the mechanism predicts after the interchange. It need not be the source's value:
in the paper's Table 1, R's and S's labels do not follow the introduction.

A *margin* is log P(the source's value) - log P(the base's value). A condition's *effect* is its margin less
the margin under `none`. Its *specific effect* is its margin less its margin from the other source. That leaves out
what a patch does by mere damage, which lowers the base's answer whatever the source is.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.methods.answers import indices, pick, predictions, with_scores
from pronounlab.methods.intervals import Bootstrap

#: The controls that a subspace should beat.
NULLS = ("none", "majority", "random", "other_source")
#: The controls that `kinds` names a subspace after. They are no nulls, and do not count for `best_null`.
LOOK_ALIKE_CONTROLS = ("word", "answer", "other_mechanism")
#: The controls whose IIA is reported. `full` is a reference, and not a null. Nor is `permuted`: its labels follow
#: from the true ones, so it can reach 1 by using a copy of the variable that the model itself never reads.
CONTROLS = (*NULLS, "permuted", "full", *LOOK_ALIKE_CONTROLS)


class LookAlikeScores(NamedTuple):
    """The [rows, options] log-probabilities under one look-alike."""

    from_source: np.ndarray
    from_other_source: np.ndarray


def permute(labels: pd.Series, options: Sequence[str]) -> pd.Series:
    """Replace each label by the next option, and the last option by the first."""
    next_options = [*options[1:], options[0]]
    return labels.map(dict(zip(options, next_options, strict=True)))


def with_other_sources(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs, followed by the same pairs with their `other_source` as the source."""
    others = pairs.assign(source=pairs.other_source, source_spans=pairs.other_source_spans)
    return pd.concat([pairs, others])


def tabulate_answers(pairs: pd.DataFrame, scores: Mapping[str, np.ndarray], options: Sequence[str]) -> pd.DataFrame:
    """Give a row for each pair, with its `margin_` and `hit_` under each condition. A hit is a win for the label.

    `scores` has the log-probabilities under `subspace`, `none` and any other conditions. Each is [rows, options],
    or [draws, rows, options], whose margins and hits are averaged over the draws. The columns `prediction`,
    `logp_` and `loss` (the label's cross-entropy) are under `subspace`, and `unintervened` is the answer under `none`.
    """
    rows = np.arange(len(pairs))
    label = indices(pairs["label"], options)
    source_value = indices(pairs["source_value"], options)
    base_value = indices(pairs["base_value"], options)

    columns = {
        "unintervened": predictions(scores["none"], options),
        "loss": -scores["subspace"][rows, label],
    }
    for condition, condition_scores in scores.items():
        draws = condition_scores.reshape(-1, *condition_scores.shape[-2:])  # [draws, rows, options]
        margins = draws[:, rows, source_value] - draws[:, rows, base_value]
        hits = draws.argmax(axis=-1) == label
        columns[f"margin_{condition}"] = margins.mean(axis=0)
        columns[f"hit_{condition}"] = hits.mean(axis=0)
    answers = pairs.join(pd.DataFrame(columns, index=pairs.index))
    return with_scores(answers, scores["subspace"], options)


def with_look_alike(
    answers: pd.DataFrame, control: str, candidates: Sequence[LookAlikeScores], options: Sequence[str]
) -> pd.DataFrame:
    """Add each row's `hit_<control>` and `specific_<control>` to a table of `tabulate_answers`.

    Each of the two columns is that of the candidate which is best by it. Without candidates, nothing is added.
    """
    if not candidates:
        return answers
    hits = []
    specific_effects = []
    for from_source, from_other_source in candidates:
        hits.append(predictions(from_source, options) == answers.label.to_numpy())
        change = from_source - from_other_source
        specific_effects.append(pick(change, answers.source_value, options) - pick(change, answers.base_value, options))
    columns = {f"hit_{control}": max(hits, key=np.mean), f"specific_{control}": max(specific_effects, key=np.mean)}
    return answers.assign(**columns)


def row_effects(answers: pd.DataFrame, condition: str) -> pd.Series:
    """Give a condition's effect on each row of `tabulate_answers`, in nats."""
    return answers[f"margin_{condition}"] - answers["margin_none"]


def mean_effect(answers: pd.DataFrame, condition: str) -> Any:
    return row_effects(answers, condition).mean()


def measure_iia(answers: pd.DataFrame, seed: int, cluster: str, notes: Sequence[str] = ()) -> dict[str, Any]:
    """Summarise the rows of `tabulate_answers` as one row: the IIA, and `iia_<control>` for each control.

    A control that was not run has NaN. `advantage_<null>` is the IIA less that null's. `best_null` is the highest IIA
    of any null, and `advantage` is the IIA less that. `unchanged` is the share of answers that the intervention left
    alone, and `chance` is 1 / the number of options. If `text` was run, the results of `natural_use` are added,
    and those of `compare_look_alikes`.

    The 95% intervals resample whole clusters of rows, which the column `cluster` names. The constant columns `notes`
    are copied.
    """
    bootstrap = Bootstrap(answers[cluster], seed)
    hits = answers.prediction == answers.label
    control_hits = _control_hits(answers)

    advantages = {}
    for null in NULLS:
        if null in control_hits:
            advantages[null] = bootstrap.difference(hits, control_hits[null])
    best_null = min(advantages, key=lambda null: advantages[null].value)

    metrics = bootstrap.share(hits).named("iia")
    for control in CONTROLS:
        metrics[f"iia_{control}"] = control_hits[control].mean() if control in control_hits else np.nan
    metrics["best_null"] = control_hits[best_null].mean()
    metrics |= advantages[best_null].named("advantage")
    metrics["unchanged"] = np.mean(answers.prediction == answers.unintervened)
    metrics["n"] = len(answers)
    option_columns = [column for column in answers if column.startswith("logp_")]
    metrics["chance"] = 1 / len(option_columns)
    for note in notes:
        metrics[note] = answers[note].iloc[0]
    for null, advantage in advantages.items():
        metrics |= advantage.named(f"advantage_{null}")
    if "margin_text" in answers:
        metrics |= natural_use(answers, bootstrap)
        metrics |= compare_look_alikes(answers, bootstrap)
    return metrics


def _control_hits(answers: pd.DataFrame) -> dict[str, pd.Series]:
    """Give each row's hit under each control that was run, and under `none` and `majority`, which need no run.

    The commonest label is that of these same rows, unless the task has supplied its own column `hit_majority`.
    """
    hits = {"majority": answers.label == answers.label.mode()[0]}
    for control in CONTROLS:
        if f"hit_{control}" in answers:
            hits[control] = answers[f"hit_{control}"]
    hits["none"] = answers.unintervened == answers.label
    return hits


def natural_use(answers: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Any]:
    """Measure whether the model itself reads what the subspace holds (Makelov et al., 2023). With mean effects:

        share            = the subspace's effect / the whole vector's
        share_complement = the complement's effect / the whole vector's
        built            = min(share - 1, -share_complement)

    If training has built an effect, the subspace does more than the whole vector and the complement undoes that.
    Then `built` is far above 0.

    `effect_<condition>` is a mean effect in nats, and `effect_over_<null>` is the subspace's less that null's. All of
    these have intervals. `iia_text` is the share of the sources to which the model itself answers with the label.
    """

    def resample_effect(condition: str) -> np.ndarray:
        return bootstrap.mean(row_effects(answers, condition))

    full = resample_effect("full")
    subspace = resample_effect("subspace")
    nonzero_full = np.where(full == 0, np.nan, full)
    share = subspace / nonzero_full
    share_complement = resample_effect("complement") / nonzero_full
    statistics = {
        "effect_text": resample_effect("text"),
        "effect_full": full,
        "effect_subspace": subspace,
        "share": share,
        "share_complement": share_complement,
        "built": np.minimum(share - 1, -share_complement),
        "effect_over_random": subspace - resample_effect("random"),
        "effect_over_other_source": subspace - resample_effect("other_source"),
    }
    metrics = {"iia_text": answers.hit_text.mean()}
    for name, statistic in statistics.items():
        metrics |= bootstrap.estimate(statistic).named(name)
    return metrics


def compare_look_alikes(answers: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Any]:
    """Compare the subspace with each look-alike that was run. `specific_<condition>` is a mean specific effect, and

        shortfall_<look-alike> = the subspace's specific effect / 2 - the look-alike's
        advantage_<look-alike> = the subspace's IIA - the look-alike's

    Nothing is compared unless every label is the source's value, since the margins are about that value.
    """
    if not (answers.label == answers.source_value).all():
        return {}
    hits = answers.prediction == answers.label
    subspace = bootstrap.mean(answers.margin_subspace - answers.margin_other_source)

    metrics = {"specific_subspace": subspace[0]}
    for control in LOOK_ALIKE_CONTROLS:
        if f"hit_{control}" not in answers:
            continue
        look_alike = bootstrap.mean(answers[f"specific_{control}"])
        metrics[f"specific_{control}"] = look_alike[0]
        metrics |= bootstrap.estimate(subspace / 2 - look_alike).named(f"shortfall_{control}")
        metrics |= bootstrap.difference(hits, answers[f"hit_{control}"]).named(f"advantage_{control}")
    return metrics


def measure_leak(answers: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Any]:
    """Measure what a subspace carries of other mechanisms' variables, from its answers on their pairs.

    `leak` is its mean effect there, `leak_full` the whole vector's, and `shortfall_leak` = leak_full / 2 - leak.
    """
    leak = bootstrap.mean(row_effects(answers, "subspace"))
    full = bootstrap.mean(row_effects(answers, "full"))
    return {"leak": leak[0], "leak_full": full[0], **bootstrap.estimate(full / 2 - leak).named("shortfall_leak")}
