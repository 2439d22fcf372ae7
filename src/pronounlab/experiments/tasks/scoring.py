"""Scoring sentences, and any options in their blanks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Message
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query, check_lengths, encode, encode_messages
from pronounlab.errors import InputError
from pronounlab.methods.answers import probabilities
from pronounlab.models.adapter import Model
from pronounlab.tasks.pairs.blanks import GAP, Blank


def score_blanks(model: Model, blanks: Sequence[Blank], whole: bool) -> pd.DataFrame:
    """Each option's probability among its row's, as `p_<option>`; the `prediction`; and whether that is `correct`."""
    count = max(len(blank.options) for blank in blanks)
    questions = [blank.ask(whole, count) for blank in blanks]
    longest = [Message(question.message.text + max(question.options, key=len)) for question in questions]
    check_lengths(model, longest, [blank.place for blank in blanks], room=-1)
    rows = [
        pd.Series(probabilities(own[: len(blank.options)]), blank.options)
        for blank, own in zip(blanks, score(model, encode(model, questions)), strict=True)
    ]
    table = (
        pd.DataFrame([row.to_dict() for row in rows]).add_prefix("p_").assign(prediction=[row.idxmax() for row in rows])
    )
    return (
        table if blanks[0].gold is None else table.assign(correct=table.prediction == [blank.gold for blank in blanks])
    )


def score_texts(model: Model, texts: Sequence[str]) -> np.ndarray:
    """The log-probability of all that follows each text's first token, which is the BOS token if it gets one."""
    if blank := next(filter(GAP.search, texts), None):
        raise InputError(f"{blank!r} has a blank. Give the `options` for it.")
    sequences = encode_messages(model, list(map(Message, texts)))
    queries = [Query(tokens[:1], (tokens[1:],), 0) for tokens in sequences if len(tokens) > 1]
    scores = np.zeros(len(texts))
    scores[[len(tokens) > 1 for tokens in sequences]] = score(model, queries)[:, 0] if queries else []
    return scores
