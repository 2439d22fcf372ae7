"""A model's answers to instances in both orders: by the options' probabilities, and in the text that it writes."""

import re
from collections.abc import Iterator

import pandas as pd

from pronounlab.engine.generation import generate
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query
from pronounlab.experiments.asking import ask
from pronounlab.methods.answers import predictions
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import WORD, Pronouns

ORDERS = ("far", "near")
NEW_TOKENS = 8
KEPT = ["test_set", "distractors", "occupation", "case", "g", "r"]


def ask_both(model: LoadedModel, prompt: Prompt, rows: pd.DataFrame) -> list[tuple[Query, ...]]:
    return list(zip(*(ask(model, prompt, rows, order) for order in ORDERS), strict=True))


def answer(model: LoadedModel, prompt: Prompt, instances: pd.DataFrame) -> pd.DataFrame:
    """A row for each instance and `measure`. `far` and `near` are the pronouns that it gave, or empty for none."""
    return pd.concat(_answer(model, prompt, instances)).rename_axis("instance").reset_index()


def _answer(model: LoadedModel, prompt: Prompt, instances: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for spelt, rows in instances.groupby("pronouns", sort=False):
        pronouns = Pronouns(spelt.split())
        queries = [query for own in ask_both(model, prompt.with_pronouns(pronouns), rows) for query in own]
        said = predictions(score(model, queries), pronouns)
        yield rows[KEPT].assign(measure="probabilities", far=said[0::2], near=said[1::2])
        if rows.generated.any():
            prompts = [query.context for query, own in zip(queries, rows.generated.repeat(2), strict=True) if own]
            texts = [reply.text for reply in generate(model, prompts, NEW_TOKENS)]
            found = [first_pronoun(text, pronouns) for text in texts]
            yield rows.loc[rows.generated, KEPT].assign(
                measure="generated", far=found[0::2], near=found[1::2], far_text=texts[0::2], near_text=texts[1::2]
            )


def first_pronoun(text: str, pronouns: Pronouns) -> str:
    """The set of the first word that is one of its forms, in any case."""
    sets = {form.lower(): name for forms in pronouns.forms.values() for form, name in zip(forms, pronouns, strict=True)}
    return next((sets[word] for word in re.findall(WORD, text.lower()) if word in sets), "")
