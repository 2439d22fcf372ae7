"""Turn the patched answers into each row's effects, and choose sites by them on other occupations."""

import pandas as pd

from pronounlab.methods.answers import columns, indices, options_of
from pronounlab.methods.hypotheses import effect
from pronounlab.tasks.pronouns.binding import HALVES, HYPOTHESES

#: The tokens that are patched: the last one of the task sentence's noun, and the last one of the prompt.
POSITIONS = ("noun", "last")
SITE = ["position", "layer"]


def hypothesis_effects(patched: pd.DataFrame, hypothesis: str) -> pd.DataFrame:
    """Return the rows of the hypothesis's source with their `effect`, in nats, against its control's rows.

    `patched` has the answers (`logp_<pronoun>`) under each `source`, which all have the same rows in the same order.
    """
    source, control, predicts = HYPOTHESES[hypothesis]
    options = options_of(patched)
    score_columns = columns("logp", options)
    source_rows = patched[patched.source == source]
    effects = effect(
        patched=source_rows[score_columns].to_numpy(),
        reference=patched[patched.source == control][score_columns].to_numpy(),
        predicted=indices(source_rows[predicts], options),
        base_answer=indices(source_rows.p, options),
    )
    return source_rows.assign(effect=effects)


def under_edit(edited: pd.DataFrame, direction: str, edit: str) -> pd.DataFrame:
    """Keep the answers under one `edit` of `steering`, along one `direction`. Both are `none` for the unedited base."""
    return edited[(edited.direction == direction) & (edited.edit == edit)]


def at_chosen_sites(effects: pd.DataFrame) -> pd.DataFrame:
    """Keep each row once, at the position and layer where the other half of the occupations has the largest effect.

    A site counts by its mean less one standard error, so that one whose effects only vary widely does not win.
    """
    kept = []
    for half in HALVES:
        by_site = effects[effects.half != half].groupby(SITE).effect
        position, layer = (by_site.mean() - by_site.sem()).idxmax()
        kept.append(effects[(effects.half == half) & (effects.position == position) & (effects.layer == layer)])
    return pd.concat(kept).sort_values("row")
