"""Refusing pairs whose answers a model would read as something other than the user meant."""

import numpy as np
import pandas as pd

from pronounlab.engine.scoring import score
from pronounlab.engine.showing import decode_each
from pronounlab.engine.tokens import Query, encode
from pronounlab.engine.words import find_nested
from pronounlab.errors import InputError, refuse
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.table import FINAL_BLANK, PairTable

#: Numbers are taken for token ids if, on the first rows, those tokens beat both the digits and chance by this factor.
TIMES_LIKELIER = 20
TRIED_ROWS = 16


def check_answers(
    model: LoadedModel, pairs: PairTable, frame: pd.DataFrame, bases: list[Query], sources: list[Query]
) -> None:
    """The queries are those of the rows of `frame`."""
    problems = []
    for row, base, source in zip(frame.itertuples(), bases, sources, strict=True):
        if find_nested(base) or find_nested(source):
            problems.append(
                f"{row.place}: the tokens of one answer begin another, so it could never lose. End each answer with "
                "what follows it, such as a full stop."
            )
        elif base.context == source.context and base.options != source.options:
            problems.append(
                f"{row.place}: the base and the source differ only in a token that the answers complete, so there is "
                "nothing to patch. Let them differ earlier."
            )
    refuse(pairs.name, problems)
    _check_not_token_ids(model, pairs)


def check_position(
    model: LoadedModel, pairs: PairTable, frame: pd.DataFrame, side: str, queries: list[Query], position: str
) -> None:
    """In `walk___`, the answer `ed` may join the word into one token. Then the prompt has no token `walk` to patch."""
    at_end = [row for row, query in enumerate(queries) if query.site == len(query.context) - 1]
    questions = [question._replace(bare=True) for question in pairs.ask(frame.iloc[at_end], side, 2)]
    problems = [
        f"{frame.place.iloc[row]}: in the {side}, the position {position!r} is a token that the answers complete. "
        f"Name an earlier word in a column at_{position}."
        for row, alone in zip(at_end, encode(model, questions, position), strict=True)
        if alone.site > queries[row].site
    ]
    refuse(pairs.name, problems)


def _check_not_token_ids(model: LoadedModel, pairs: PairTable) -> None:
    """Only the model can tell a year or a sum from a token's id. A prompt that ends in a blank is taken at its word."""
    answers = [*pairs.frame.base_answer, *pairs.frame.source_answer]
    if not all(answer.isdecimal() and len(answer) < 9 and int(answer) < model.vocabulary for answer in answers):
        return
    first_rows = pairs.frame[:TRIED_ROWS]
    if first_rows.base.str.contains(FINAL_BLANK).any():
        return
    as_digits = encode(model, pairs.ask(first_rows, "base", 2))
    ids = [int(answer) for answer in first_rows.base_answer]
    both = [query._replace(options=(query.options[0], (token,))) for query, token in zip(as_digits, ids, strict=True)]
    logp_digits, logp_ids = score(model, both).mean(axis=0)
    logp_chance = -np.log(model.vocabulary)
    if logp_ids > max(logp_digits, logp_chance) + np.log(TIMES_LIKELIER):
        (text,) = decode_each(model, ids[:1])
        raise InputError(
            f"{pairs.name}: {first_rows.place.iloc[0]}: the answers look like token ids, for {ids[0]} is the token "
            f"{text!r}. Write each answer as text. If the numbers are meant, end each prompt with ___ where they start."
        )
