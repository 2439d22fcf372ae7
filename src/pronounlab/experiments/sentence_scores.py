"""Score the audit's frame of questions by probability, for the audit and for `pronounlab score`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Message, Question
from pronounlab.engine.tokens import Query
from pronounlab.engine.words import score_words
from pronounlab.experiments.tracing.scoring import encode_questions
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.audit.questions import Choice, choice_of, with_answers


def score_questions(model: LoadedModel, questions: pd.DataFrame, bos: bool | None = None) -> pd.DataFrame:
    """Return the questions with the columns of `with_answers`, and with `total`.

    An option's log-probability is that of its pronoun and all the text after it, given the text before it.
    `total` is the sum over the options of P(the pronoun alone | the text before it). A pair of sentences has none.
    """
    choices = [choice_of(question) for question in questions.itertuples()]
    places = places_of(questions)
    blank_rows = np.flatnonzero(questions.rival == "")

    asked = [ask_whole(choice) for choice in choices]
    # The pronouns alone begin the whole sentences, so scoring both at once costs no more tokens.
    for row in blank_rows:
        asked.append(_ask_pronoun(choices[row]))
        places.append(places[row])
    scores = score_options(model, asked, places, bos)

    totals = np.full(len(questions), np.nan)
    totals[blank_rows] = [np.exp(pronoun_scores).sum() for pronoun_scores in scores[len(questions) :]]
    return with_answers(questions, scores[: len(questions)]).assign(total=totals)


def places_of(questions: pd.DataFrame) -> list[str]:
    """Name each question's test set and row, for a message."""
    return [f"{test_set}: row {row}" for test_set, row in zip(questions.test_set, questions.row, strict=True)]


def ask_whole(choice: Choice) -> Question:
    """Ask for each filler together with the text after it."""
    return Question(Message(choice.before), tuple(filler.word + filler.rest for filler in choice.fillers), {})


def _ask_pronoun(choice: Choice) -> Question:
    return Question(Message(choice.before), tuple(filler.word for filler in choice.fillers), {})


def score_options(
    model: LoadedModel, asked: Sequence[Question], places: Sequence[str], bos: bool | None
) -> list[np.ndarray]:
    """Return the log-probabilities of each question's [options], however many it has."""
    queries = encode_questions(model, asked, places, bos)
    most_options = max(len(query.options) for query in queries)
    scores = score_words(model, [_pad(query, most_options) for query in queries])
    return [row[: len(query.options)] for row, query in zip(scores, queries, strict=True)]


def _pad(query: Query, count: int) -> Query:
    """Repeat the first option until there are so many, which costs nothing to score."""
    padding = (query.options[0],) * (count - len(query.options))
    return query._replace(options=query.options + padding)
