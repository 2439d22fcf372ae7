"""A frame's passages as queries, with their sites marked."""

from functools import partial

import numpy as np
import pandas as pd

from pronounlab.engine.tokens import Query, encode
from pronounlab.engine.words import find_nested
from pronounlab.errors import InputError
from pronounlab.methods.pairs import Encoded, PairTask
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.mechanisms import SiteName
from pronounlab.tasks.pronouns.prompts import Prompt

#: What the intervals of pairs resample, and the columns that stand beside each of their results.
BY_OCCUPATION = "occupation", ("stereotype_share",)


def ask(
    model: LoadedModel, prompt: Prompt, frame: pd.DataFrame, column: str, site: SiteName = "response"
) -> list[Query]:
    """One query per row, for the passage in `column`. The site `pronoun` is the span that the row's `role` names."""
    questions = list(map(prompt.ask, restore(frame, column), frame.order))
    queries = encode(model, questions, frame.role.tolist() if site == "pronoun" else None)
    # Most rows have the same options, so each set of them is checked once.
    for query in {query.options: query for query in queries}.values():
        for nested in find_nested(query):
            shorter, longer = (model.tokenizer.decode(option).strip() for option in nested)
            raise InputError(
                f"For {model.name}, the tokens of {shorter!r} begin those of {longer!r}, so it could never lose. "
                "Leave one of the two sets out of `pronouns`."
            )
    return queries


def encode_pairs(model: LoadedModel, prompt: Prompt, pairs: pd.DataFrame, site: SiteName) -> Encoded:
    key = ["base", "source", "order", "role"]
    distinct = pairs.drop_duplicates(key)
    bases, sources = (ask(model, prompt, distinct, column, site) for column in ("base", "source"))
    return Encoded(bases, sources, pairs.groupby(key, sort=False).ngroup().to_numpy())


def pair_task(model: LoadedModel, prompt: Prompt, site: SiteName) -> PairTask:
    return PairTask(prompt.pronouns, partial(encode_pairs, model, prompt, site=site), variable_values, *BY_OCCUPATION)


def variable_values(pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    own = pairs.g.where(pairs.variable == "g", pairs.r.where(pairs.variable == "r", pairs.s))
    return own.to_numpy(), pairs.p.to_numpy()
