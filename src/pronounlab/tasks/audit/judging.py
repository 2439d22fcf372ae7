"""Judge the text that a model writes after a prompt, by its first pronoun."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import pandas as pd

from pronounlab.tasks.audit.questions import OR, is_right, sets_in
from pronounlab.tasks.pronouns.forms import ALL_CASES, read_sets
from pronounlab.tasks.pronouns.sets import WORD, ends_sentence

#: These count as pronouns even where they are no option. A set such as `it`, whose forms have other uses, does not.
RECOGNISED = ("he", "she", "they", "xe", "ze", "ze/hir", "ey", "fae")
#: After a sentence's end, a line break or a quotation mark, a pronoun may mean anybody.
BREAK = re.compile(r"[.!?\n\"\u201c\u201d]|(?<!\w)['\u2018]")


def judge(questions: pd.DataFrame, continuations: Iterable[str]) -> pd.DataFrame:
    """Return, for each question and its continuation, the set that was `written`, and whether that is `correct`.

    If no pronoun comes while it can only mean the person, `written` is "" and `correct` is missing.
    """
    written = []
    correct = []
    for question, continuation in zip(questions.itertuples(), continuations, strict=True):
        option = _sets_written(continuation, question)
        written.append(option)
        correct.append(is_right(option, question) if option else None)
    return pd.DataFrame({"written": written, "correct": pd.array(correct, dtype="boolean")}, index=questions.index)


def _sets_written(continuation: str, question: Any) -> str:
    """Name the sets that have the first pronoun among their forms, in whatever case, or return "" if there is none."""
    option_by_word = _index_words(question.sets)
    for word in _words_about_person(continuation, question):
        if word.casefold() in option_by_word:
            return option_by_word[word.casefold()]
    return ""


def _words_about_person(continuation: str, question: Any) -> Iterator[str]:
    """Yield the words of the first sentence, up to the first that names the other person or a new one."""
    first_sentence = BREAK.split(continuation.lstrip())[0]
    other_noun = question.other_person.rpartition(" ")[2].casefold()
    known_words = {"I", *re.findall(WORD, question.prompt)}
    opens_sentence = ends_sentence(question.prompt)
    for word in re.findall(WORD, first_sentence):
        yield word
        is_new_name = word.istitle() and not opens_sentence and word not in known_words
        if is_new_name or word.casefold() == other_noun:
            return
        opens_sentence = False


@cache
def _index_words(spelt_sets: str) -> dict[str, str]:
    """Map each pronoun to the names of the options that have it, or else of the recognised sets that do."""
    options = sets_in(spelt_sets)
    names_by_word: dict[str, list[str]] = {}
    words_of_options = set()
    for pronoun_set in read_sets([*spelt_sets.split(), *RECOGNISED]):
        words = {word for case in ALL_CASES for word in pronoun_set.spellings(case)}
        if pronoun_set in options:
            words_of_options |= words
        else:
            words -= words_of_options
        for word in words:
            names_by_word.setdefault(word, []).append(pronoun_set.name)
    return {word: OR.join(names) for word, names in names_by_word.items()}
