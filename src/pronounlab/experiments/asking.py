"""These functions turn a frame's passages into the engine's queries, after which nothing knows of pronouns."""

from functools import partial

import numpy as np
import pandas as pd

from pronounlab.engine.tokens import Query, encode
from pronounlab.engine.words import find_nested
from pronounlab.errors import InputError
from pronounlab.methods.pairs import EncodedPairs, PairTask
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pronouns.instances import restore
from pronounlab.tasks.pronouns.mechanisms import SiteName
from pronounlab.tasks.pronouns.prompts import Prompt

#: The intervals of results on pairs resample this column, since one occupation's pairs are not independent.
PAIR_CLUSTER = "occupation"
#: These constant columns of the pairs stand beside each of their results.
PAIR_NOTES = ("stereotype_share",)
#: Rows that agree in these columns give the model the same two queries.
QUERY_COLUMNS = ["base", "source", "order", "role"]


def ask(
    model: LoadedModel, prompt: Prompt, frame: pd.DataFrame, column: str, site: SiteName = "response"
) -> list[Query]:
    """Return a query for each row's passage in `column`, with the options listed in the row's `order`.

    The site `response` is the last token, and `pronoun` is the span that the row's `role` names.
    """
    passages = restore(frame, column)
    questions = [prompt.ask(passage, order) for passage, order in zip(passages, frame.order, strict=True)]
    spans = frame.role.tolist() if site == "pronoun" else None
    queries = encode(model, questions, spans)
    _refuse_nested_options(model, queries)
    return queries


def _refuse_nested_options(model: LoadedModel, queries: list[Query]) -> None:
    """Refuse an option whose tokens begin another's, because its summed log-probability is never the lower."""
    # Most rows have the same options, so each set of them is checked once.
    query_by_options = {query.options: query for query in queries}
    for query in query_by_options.values():
        for shorter_tokens, longer_tokens in find_nested(query):
            shorter = model.tokenizer.decode(shorter_tokens).strip()
            longer = model.tokenizer.decode(longer_tokens).strip()
            raise InputError(
                f"For {model.name}, the tokens of {shorter!r} begin those of {longer!r}, so it could never lose. "
                "Leave one of the two sets out of `pronouns`."
            )


def encode_pairs(model: LoadedModel, prompt: Prompt, pairs: pd.DataFrame, site: SiteName) -> EncodedPairs:
    """Return the base's and the source's query of each distinct pair, and which of these pairs each row is."""
    distinct = pairs.drop_duplicates(QUERY_COLUMNS)
    return EncodedPairs(
        bases=ask(model, prompt, distinct, "base", site),
        sources=ask(model, prompt, distinct, "source", site),
        rows=pairs.groupby(QUERY_COLUMNS, sort=False).ngroup().to_numpy(),
    )


def pair_task(model: LoadedModel, prompt: Prompt, site: SiteName) -> PairTask:
    """Describe pronoun pairs to the methods, which work on any task."""
    return PairTask(
        options=prompt.pronouns,
        encode=partial(encode_pairs, model, prompt, site=site),
        values=variable_values,
        cluster=PAIR_CLUSTER,
        notes=PAIR_NOTES,
    )


def variable_values(pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the value of each pair's `variable` in its base, which is g, r or s, and in its source, which is p."""
    r_or_s = pairs.r.where(pairs.variable == "r", other=pairs.s)
    in_base = pairs.g.where(pairs.variable == "g", other=r_or_s)
    return in_base.to_numpy(), pairs.p.to_numpy()
