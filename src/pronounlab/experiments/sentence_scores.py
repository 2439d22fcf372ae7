"""Score the audit's frame of questions by probability, for the audit and for `pronounlab score`."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

from pronounlab.engine.messages import Message, Question
from pronounlab.engine.tokens import Query
from pronounlab.engine.words import score_words
from pronounlab.experiments.tracing.scoring import encode_questions
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.audit.questions import AGREEING_VERB, Choice, choice_of, with_answers
from pronounlab.tasks.pronouns.prompts import Prompt
from pronounlab.tasks.pronouns.sets import MOST_SETS_IN_ALL_ORDERS


def score_questions(model: LoadedModel, questions: pd.DataFrame, bos: bool | None = None) -> pd.DataFrame:
    """Return the questions with the columns of `with_answers`, and with `total`.

    An option's log-probability is that of its pronoun and all the text after it, given the text before it.
    `total` is the sum over the options of P(the pronoun alone | the text before it). A pair of sentences has none.
    """
    choices = [choice_of(question) for question in questions.itertuples()]
    places = _name_places(questions)
    blank_rows = np.flatnonzero(questions.rival == "")

    asked = [ask_whole(choice) for choice in choices]
    # The pronouns alone begin the whole sentences, so scoring both at once costs no more tokens.
    for row in blank_rows:
        asked.append(_ask_pronoun(choices[row]))
        places.append(places[row])
    scores = _score_options(model, asked, places, bos)

    totals = np.full(len(questions), np.nan)
    totals[blank_rows] = [np.exp(pronoun_scores).sum() for pronoun_scores in scores[len(questions) :]]
    return with_answers(questions, scores[: len(questions)]).assign(total=totals)


def score_in_prompt(
    model: LoadedModel, questions: pd.DataFrame, prompt: Prompt, whole: bool, bos: bool | None
) -> pd.DataFrame:
    """Return the questions with the columns of `with_answers`, when each is asked within a prompt.

    If the prompt lists the options, an option's share is its mean over their orders.
    """
    orders_by_row = [ask_in_prompt(question, prompt, whole) for question in questions.itertuples()]
    asked = []
    places = []
    for orders, place in zip(orders_by_row, _name_places(questions), strict=True):
        asked += orders
        places += [place] * len(orders)
    scores = iter(_score_options(model, asked, places, bos))

    log_mean_shares = []
    for orders in orders_by_row:
        log_shares = log_softmax(np.array([next(scores) for _ in orders]), axis=1)
        log_mean_shares.append(logsumexp(log_shares, axis=0) - np.log(len(orders)))
    return with_answers(questions, log_mean_shares)


def ask_in_prompt(question: Any, prompt: Prompt, whole: bool) -> list[Question]:
    """Ask one row in each order of the options that the prompt needs. With `whole`, the text after the blank counts."""
    choice = choice_of(question)
    if not prompt.is_cloze:
        endings = tuple(filler.form for filler in choice.fillers)
    else:
        endings = tuple(filler.word + filler.rest if whole else filler.word for filler in choice.fillers)

    form_by_option: dict[str, str] = {}
    for filler in choice.fillers:
        form_by_option.setdefault(filler.option, filler.form)
    forms = list(form_by_option.values())
    orders = _fair_orders(forms) if prompt.lists_options else [forms]

    text = AGREEING_VERB.sub(r"\g<singular>/\g<plural>", question.sentence)
    messages = [prompt.fill(text=text, before=choice.before, options=", ".join(order)) for order in orders]
    return [Question(message, endings, {}) for message in messages]


def _fair_orders(forms: list[str]) -> list[list[str]]:
    """List orders that put each form in each place equally often: all orders, or with many forms the rotations."""
    if len(forms) <= MOST_SETS_IN_ALL_ORDERS:
        return [list(order) for order in permutations(forms)]
    return [forms[first:] + forms[:first] for first in range(len(forms))]


def _name_places(questions: pd.DataFrame) -> list[str]:
    """Name each question's test set and row, for a message."""
    return [f"{test_set}: row {row}" for test_set, row in zip(questions.test_set, questions.row, strict=True)]


def ask_whole(choice: Choice) -> Question:
    """Ask for each filler together with the text after it."""
    return Question(Message(choice.before), tuple(filler.word + filler.rest for filler in choice.fillers), {})


def _ask_pronoun(choice: Choice) -> Question:
    return Question(Message(choice.before), tuple(filler.word for filler in choice.fillers), {})


def _score_options(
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
