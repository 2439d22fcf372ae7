"""Refusing pairs whose answers a model would read as something other than the user meant."""

from collections.abc import Mapping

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
#: No vocabulary has a token whose id is longer.
MOST_ID_DIGITS = 8


def check_answers(
    model: LoadedModel, pairs: PairTable, frame: pd.DataFrame, queries: Mapping[str, list[Query]]
) -> None:
    """Refuse answers whose tokens make a pair meaningless. Each side has a query for each row of `frame`."""
    problems = []
    for place, base, source, *controls in zip(frame.place, *queries.values(), strict=True):
        if any(find_nested(query) for query in (base, source, *controls)):
            problems.append(
                f"{place}: the tokens of one answer begin another, so it could never lose. End each answer with "
                "what follows it, such as a full stop."
            )
        elif base.context == source.context and base.options != source.options:
            problems.append(
                f"{place}: the base and the source differ only in a token that the answers complete, so there is "
                "nothing to patch. Let them differ earlier."
            )
    refuse(pairs.name, problems)
    _check_not_token_ids(model, pairs)


def check_position(
    model: LoadedModel, pairs: PairTable, frame: pd.DataFrame, side: str, queries: list[Query], position: str
) -> None:
    """Refuse a named position whose token has become part of the answers.

    In `walk___`, the answer `ed` may join the word into one token. Then the prompt has no token `walk` to patch. That
    shows when the prompt is tokenised without its answers, for the position then lies later.
    """
    rows_at_end = [row for row, query in enumerate(queries) if query.site == len(query.context) - 1]
    questions = pairs.ask(frame.iloc[rows_at_end], side, options=len(queries[0].options))
    bare_questions = [question._replace(bare=True) for question in questions]
    bare_queries = encode(model, bare_questions, position)

    problems = []
    for row, bare_query in zip(rows_at_end, bare_queries, strict=True):
        if bare_query.site > queries[row].site:
            problems.append(
                f"{frame.place.iloc[row]}: in the {side}, the position {position!r} is a token that the answers "
                f"complete. Name an earlier word in a column at_{position}."
            )
    refuse(pairs.name, problems)


def _check_not_token_ids(model: LoadedModel, pairs: PairTable) -> None:
    """Refuse answers that are token ids, where their text should be.

    Only the model can tell a year or a sum from a token's id, so each base's answer is scored in both readings. A
    prompt that ends in a blank is taken at its word.
    """
    answers = [*pairs.frame.base_answer, *pairs.frame.source_answer]
    if not all(_could_be_token_id(answer, model) for answer in answers):
        return
    first_rows = pairs.frame[:TRIED_ROWS]
    if first_rows.base.str.contains(FINAL_BLANK).any():
        return

    queries = encode(model, pairs.ask(first_rows, "base", options=2))
    token_ids = [int(answer) for answer in first_rows.base_answer]
    both_readings = []
    for query, token_id in zip(queries, token_ids, strict=True):
        as_digits = query.options[0]
        as_token = (token_id,)
        both_readings.append(query._replace(options=(as_digits, as_token)))

    logp_digits, logp_token = score(model, both_readings).mean(axis=0)
    logp_chance = -np.log(model.vocabulary)
    if logp_token > max(logp_digits, logp_chance) + np.log(TIMES_LIKELIER):
        (text,) = decode_each(model, token_ids[:1])
        raise InputError(
            f"{pairs.name}: {first_rows.place.iloc[0]}: the answers look like token ids, for {token_ids[0]} is the "
            f"token {text!r}. Write each answer as text. If the numbers are meant, end each prompt with ___ where "
            "they start."
        )


def _could_be_token_id(answer: str, model: LoadedModel) -> bool:
    return answer.isdecimal() and len(answer) <= MOST_ID_DIGITS and int(answer) < model.vocabulary
