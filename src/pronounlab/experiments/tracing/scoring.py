"""Scoring sentences, and any options in their blanks, for `Model.score` and `pronounlab score`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Message, Question, with_start
from pronounlab.engine.scoring import score
from pronounlab.engine.tokens import Query, TooLong, encode, encode_messages
from pronounlab.engine.words import Scorer, score_words
from pronounlab.errors import InputError, listing, refuse
from pronounlab.methods.answers import probabilities
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.pairs.blanks import Blank, name_columns, read_blanks, read_sentence
from pronounlab.tasks.pairs.placeholders import split_at_blanks
from pronounlab.tasks.pairs.table import check_bos

#: What messages call a table that has no file.
TABLE_NAME = "sentences"


def score_table(
    model: LoadedModel,
    sentences: str | Sequence[str] | pd.DataFrame,
    options: Sequence[str] | None,
    whole: bool,
    bos: bool | None,
    scorer: Scorer = score,
) -> pd.DataFrame:
    """Return the sentences as a table, with their options' probabilities, or with their `logp` if they have none."""
    check_bos(bos)
    table = _as_table(sentences)
    if options is None and "options" not in table:
        texts = _read_texts(table)
        return table.assign(logp=score_texts(model, texts, bos, scorer))

    blanks = read_blanks(table, TABLE_NAME, options, table.get("gold"), whole)
    queries = encode_blanks(model, blanks, bos)
    scores = score_blanks(model, blanks, queries, scorer).set_axis(table.index)
    # A table that was scored before has these columns already.
    unscored = table.drop(columns=scores.columns, errors="ignore")
    return pd.concat([unscored, scores], axis=1)


def encode_blanks(model: LoadedModel, blanks: Sequence[Blank], bos: bool | None) -> list[Query]:
    """Give a query for each blank. Their options are padded, so that all have as many as the one with the most."""
    most_options = max(len(blank.options) for blank in blanks)
    questions = [blank.ask(most_options) for blank in blanks]
    places = [blank.place for blank in blanks]
    return encode_questions(model, questions, places, bos)


def encode_questions(
    model: LoadedModel, questions: Sequence[Question], places: Sequence[str], bos: bool | None
) -> list[Query]:
    """Encode the questions after the start-of-text token, and name the place of each that is too long."""
    started = [question._replace(message=with_start(question.message, bos)) for question in questions]
    try:
        return encode(model, started)
    except TooLong as error:
        # Several questions may come from one place, which is named once.
        lengths = {places[row]: length for row, length in error.lengths.items()}
        problems = [f"{place} needs {length}. Shorten it." for place, length in lengths.items()]
        raise listing(f"{model.name} reads at most {model.context} tokens", problems) from None


def score_blanks(
    model: LoadedModel, blanks: Sequence[Blank], queries: Sequence[Query], scorer: Scorer = score
) -> pd.DataFrame:
    """Return each option's probability among its row's, the `prediction`, and whether that is `correct`."""
    padded_scores = score_words(model, queries, scorer)
    rows = []
    predictions = []
    for blank, columns, logp in zip(blanks, name_columns(blanks), padded_scores, strict=True):
        option_probabilities = probabilities(logp[: len(columns)])
        rows.append(dict(zip(columns, option_probabilities, strict=True)))
        predictions.append(blank.options[option_probabilities.argmax()])

    table = pd.DataFrame(rows).assign(prediction=predictions)
    if blanks[0].gold is None:
        return table
    return table.assign(correct=table.prediction == [blank.gold for blank in blanks])


def score_texts(model: LoadedModel, texts: Sequence[str], bos: bool | None, scorer: Scorer = score) -> np.ndarray:
    """Return each text's log-probability after the start-of-text token. Without that, its first token is given."""
    messages = [with_start(Message(text), bos) for text in texts]
    sequences = encode_messages(model, messages)
    problems = []
    for text, tokens in zip(texts, sequences, strict=True):
        if len(tokens) <= 1:
            problems.append(f"{text!r} is one token, and nothing comes before it. Leave `bos` out.")
    refuse(TABLE_NAME, problems)

    # The first token is the context, and all the others are its one option.
    queries = [Query(context=tokens[:1], options=(tokens[1:],), site=0) for tokens in sequences]
    return scorer(model, queries)[:, 0]


def _as_table(sentences: Any) -> pd.DataFrame:
    """Turn one sentence, several or a table into a table with the column `sentence`."""
    if isinstance(sentences, pd.DataFrame):
        table = sentences
    elif isinstance(sentences, str):
        table = pd.DataFrame({"sentence": [sentences]})
    elif isinstance(sentences, Iterable) and not isinstance(sentences, dict | bytes):
        table = pd.DataFrame({"sentence": pd.Series(list(sentences))})
    else:
        raise InputError(f"A {type(sentences).__name__} cannot be scored. Give a sentence, a list or a DataFrame.")
    if "sentence" not in table or table.empty:
        raise InputError("There is nothing to score. Give sentences, or a table with the column `sentence`.")
    repeated = table.columns[table.columns.duplicated()]
    refuse(TABLE_NAME, [f"two columns are named {column!r}. Rename or remove one." for column in repeated])
    return table


def _read_texts(table: pd.DataFrame) -> list[str]:
    """Give the sentences that are to be scored whole, and refuse any with a blank."""
    texts = []
    problems = []
    for number, row in zip(table.index, table.to_dict("records"), strict=True):
        try:
            text = read_sentence(row)
        except ValueError as error:
            problems.append(f"row {number}: {error}.")
            continue
        if len(split_at_blanks(text)) > 1:
            problems.append(f"row {number}: {text!r} has a blank. Give the `options` for it.")
        texts.append(text)
    refuse(TABLE_NAME, problems)
    return texts
