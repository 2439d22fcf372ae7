"""A model's answers to instances in both orders: by the options' probabilities, and in the text that it writes.

In the order `far` the person's introduction comes before the distractors, and in `near` it comes after them.
"""

import re

import numpy as np
import pandas as pd

from pronounlab.engine.generation import generate
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query
from pronounlab.experiments.asking import ask
from pronounlab.methods.answers import indices, predictions
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import track
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import WORD, Pronouns

NEW_TOKENS = 8  # of the text in which a pronoun is looked for
#: The columns of an instance that its answers carry along. `g` is the person's pronoun, and `r` the distractor's.
INSTANCE_COLUMNS = ["test_set", "distractors", "occupation", "cluster", "case", "g", "r"]

# Both orders run together, in a list that has each instance's far query and then its near one.
FAR = slice(0, None, 2)
NEAR = slice(1, None, 2)


def ask_both(model: LoadedModel, prompt: Prompt, rows: pd.DataFrame) -> list[tuple[Query, Query]]:
    """Encode each instance as two queries: in the order `far`, and in the order `near`."""
    far = ask(model, prompt, rows, "far")
    near = ask(model, prompt, rows, "near")
    return list(zip(far, near, strict=True))


def answer(model: LoadedModel, prompt: Prompt, instances: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each instance and `measure`, with the pronouns that the model gave as `far` and `near`.

    Every instance is measured by the options' `probabilities`. Those marked as `generated` are also measured
    by the first pronoun of the text that the model writes, which is empty if the text has none. Under
    `probabilities`, the `margin` is log P(g) - log P(the likeliest other option), in the order where it is lower.
    """
    tables = []
    for spelt, rows in track(instances.groupby("pronouns", sort=False), "sets of pronouns"):
        pronouns = Pronouns(spelt.split())
        pairs = ask_both(model, prompt.with_pronouns(pronouns), rows)
        queries = [query for pair in pairs for query in pair]
        tables.append(_by_probabilities(model, rows, queries, pronouns))
        if rows.generated.any():
            tables.append(_by_generating(model, rows, queries, pronouns))
    return pd.concat(tables).rename_axis("instance").reset_index()


def first_pronoun(text: str, pronouns: Pronouns) -> str:
    """Name the pronoun set of the text's first pronoun, whatever its case, or return "" if it has none.

    Unlike the audit's `judge`, this knows only the options' forms, and reads on past a full stop or a new name.
    """
    set_of_form = {}
    for forms in pronouns.forms.values():
        for form, name in zip(forms, pronouns, strict=True):
            set_of_form[form.lower()] = name

    for word in re.findall(WORD, text.lower()):
        if word in set_of_form:
            return set_of_form[word]
    return ""


def _by_probabilities(model: LoadedModel, rows: pd.DataFrame, queries: list[Query], pronouns: Pronouns) -> pd.DataFrame:
    scores = score(model, queries)
    likeliest = predictions(scores, pronouns)
    is_right = indices(rows.g.repeat(2), pronouns)[:, None] == np.arange(len(pronouns))
    margins = scores[is_right] - np.where(is_right, -np.inf, scores).max(axis=1)
    return rows[INSTANCE_COLUMNS].assign(
        measure="probabilities",
        far=likeliest[FAR],
        near=likeliest[NEAR],
        margin=np.minimum(margins[FAR], margins[NEAR]),
    )


def _by_generating(model: LoadedModel, rows: pd.DataFrame, queries: list[Query], pronouns: Pronouns) -> pd.DataFrame:
    is_generated = rows.generated.repeat(2)  # for both queries of each instance
    prompts = [query.context for query, wanted in zip(queries, is_generated, strict=True) if wanted]
    texts = [reply.text for reply in generate(model, prompts, NEW_TOKENS)]
    written = [first_pronoun(text, pronouns) for text in texts]
    return rows.loc[rows.generated, INSTANCE_COLUMNS].assign(
        measure="generated",
        far=written[FAR],
        near=written[NEAR],
        far_text=texts[FAR],
        near_text=texts[NEAR],
    )
