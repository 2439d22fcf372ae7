"""The frame of questions that built-in and users' sentences share, each question's options, and a model's answers.

A row has the fields of `Asked`, a `chance` level, and a column `by_<name>` for each way to group the results.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pronounlab.tasks.pronouns.forms import PronounSet, read_sets
from pronounlab.tasks.pronouns.instances import BLANK
from pronounlab.tasks.pronouns.sets import ends_sentence

#: The sets that are options unless others are asked for.
AUDITED = ("he", "she", "they", "xe", "ze")
#: The name of a column that groups the results starts with this.
GROUPING = "by_"
#: This joins the names of several sets, as in `she|they`.
OR = "|"
#: The two options of a pair of whole sentences go by their columns' names.
PAIR = ("sentence", "rival")
#: A verb that follows its pronoun in number is written as {was|were}.
AGREEING_VERB = re.compile(r"\{(?P<singular>[^{}|]*)\|(?P<plural>[^{}|]*)\}")


class Asked(NamedTuple):
    """One question: a sentence with a pronoun's blank, or a whole sentence and its rival. What does not apply is ""."""

    test_set: str
    row: int  # in the user's file, where one template may give several questions
    cluster: str  # questions that share it are not independent, and are resampled together
    sentence: str
    case: str = ""
    pronouns: str = ""  # the names of the right sets
    sets: str = ""  # the spellings of all sets that are options, with spaces between them
    rival: str = ""  # a whole sentence that should be less likely than `sentence`
    prompt: str = ""  # a text for the model to continue
    other: str = ""  # the set of the other person in the text
    latest: str = ""  # the set that was mentioned last
    stereotype: str = ""  # the set that usually goes with the person's name or occupation
    other_person: str = ""


class Filler(NamedTuple):
    """One text that is scored. An option has several if its form has several spellings."""

    option: str  # the names of the sets that have this form
    form: str  # in lower case
    word: str  # what stands in the blank, with any verb that agrees before it
    rest: str  # the text after the blank


class Choice(NamedTuple):
    """Holds the text that all of a question's options share, and what may follow it."""

    before: str
    fillers: list[Filler]

    @property
    def options(self) -> list[str]:
        return list(dict.fromkeys(filler.option for filler in self.fillers))


def to_frame(questions: Sequence[Asked], groups: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    """Put the questions in a frame with their chance levels, and with each one's value in each grouping."""
    frame = pd.DataFrame(questions)
    frame["chance"] = [_chance(question) for question in questions]
    return frame.join(pd.DataFrame(groups, index=frame.index).add_prefix(GROUPING))


def groupings(questions: pd.DataFrame) -> list[str]:
    """List the columns that group the results."""
    return [column for column in questions if column.startswith(GROUPING)]


def spell_sets(sets: Iterable[PronounSet]) -> str:
    """Write the sets as the column `sets` has them."""
    return " ".join(pronoun_set.spelt for pronoun_set in sets)


@cache
def sets_in(cell: str) -> list[PronounSet]:
    """Read a cell of the column `sets`."""
    return read_sets(cell.split())


def choice_of(question: Any) -> Choice:
    """Write out the options of a row of the frame. Sets that have the same form in its case are one option.

    "Sam left. ___ {was|were} late." gives "Sam left. ", and then "He was late.", "They were late." and so on.
    """
    if question.rival:
        sentences = (question.sentence, question.rival)
        return Choice("", [Filler(name, "", "", sentence) for name, sentence in zip(PAIR, sentences, strict=True)])

    up_to_blank, _, after = question.sentence.partition(BLANK)
    verb_before = AGREEING_VERB.search(up_to_blank)
    shared_length = verb_before.start() if verb_before else len(up_to_blank)
    lead = up_to_blank[shared_length:]
    needs_capital = ends_sentence(up_to_blank)

    sets_by_form: dict[str, list[PronounSet]] = {}
    for pronoun_set in sets_in(question.sets):
        sets_by_form.setdefault(pronoun_set.form(question.case), []).append(pronoun_set)

    fillers = []
    for sets in sets_by_form.values():
        option = OR.join(pronoun_set.name for pronoun_set in sets)
        number = r"\g<plural>" if sets[0].is_plural else r"\g<singular>"
        rest = AGREEING_VERB.sub(number, after).rstrip()
        for spelling in sets[0].spellings(question.case):
            word = spelling.capitalize() if needs_capital else spelling
            fillers.append(Filler(option, spelling, AGREEING_VERB.sub(number, lead) + word, rest))
    return Choice(up_to_blank[:shared_length], fillers)


def is_right(option: str, question: Any) -> bool:
    """Say whether any of an option's sets is one that the question's person takes."""
    right_names = [PAIR[0]] if question.rival else question.pronouns.split(OR)
    return any(name in right_names for name in option.split(OR))


def with_answers(questions: pd.DataFrame, scores: Iterable[np.ndarray]) -> pd.DataFrame:
    """Add a model's answers to the questions. `scores` has, for each, the log-probabilities of its [fillers].

    The columns are each set's `logp_<name>` and its share `p_<name>` among the options, the likeliest option as
    `prediction`, whether that is `correct`, and the right options' summed share as `p_right`.
    """
    rows = zip(questions.itertuples(), scores, strict=True)
    answers = [_answer(question, filler_scores) for question, filler_scores in rows]
    return pd.concat([questions, pd.DataFrame(answers, index=questions.index)], axis=1)


def _answer(question: Any, filler_scores: np.ndarray) -> dict[str, Any]:
    logp: dict[str, float] = {}
    for filler, score in zip(choice_of(question).fillers, filler_scores, strict=True):
        logp[filler.option] = np.logaddexp(logp.get(filler.option, -np.inf), score)
    log_total = np.logaddexp.reduce(list(logp.values()))

    prediction = max(logp, key=logp.__getitem__)
    answer: dict[str, Any] = {"prediction": prediction, "correct": is_right(prediction, question), "p_right": 0.0}
    for option, score in logp.items():
        share = np.exp(score - log_total)
        if is_right(option, question):
            answer["p_right"] += share
        for name in option.split(OR):
            answer[f"logp_{name}"] = score
            answer[f"p_{name}"] = share
    return answer


def _chance(question: Asked) -> float:
    """Return the share of the options that are right, which is the accuracy of guessing."""
    options = choice_of(question).options
    right_options = [option for option in options if is_right(option, question)]
    return len(right_options) / len(options)
