"""Pronoun sets in all five forms, as the audit and `score` ask for them. Unlike a study's, two may share a form."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pronounlab.tasks.pronouns.sets import BUILT_IN, CASES, WORD

#: Each case's name in the results, in the order in which a set is spelt: they/them/their/theirs/themselves.
FORM_NAMES = dict(
    zip((*CASES, "INDEP", "REFL"), ("nominative", "accusative", "possessive", "independent", "reflexive"), strict=True)
)
ALL_CASES = tuple(FORM_NAMES)
#: A form's other spellings, which are just as right.
OTHER_SPELLINGS = {"themselves": ("themself",)}

Forms = tuple[str, ...]
BUILT_IN_FORMS: list[Forms] = [tuple(spelling.split("/")) for spelling in BUILT_IN.values()]


class PronounSet(NamedTuple):
    """Holds a set's name and its five forms, in the order of `ALL_CASES`."""

    name: str
    forms: Forms

    @property
    def spelt(self) -> str:
        return "/".join(self.forms)

    @property
    def is_plural(self) -> bool:
        """Whether its verbs are plural: "they were", but "xe was"."""
        return self.forms[0] == "they"

    def form(self, case: str) -> str:
        return self.forms[ALL_CASES.index(case)]

    def spellings(self, case: str) -> Forms:
        """Return the form in this case, and any other spelling of it."""
        return _spellings_of(self.form(case))


def read_sets(texts: Iterable[str]) -> list[PronounSet]:
    """Read names or spellings of sets, or raise a ValueError that says what is wrong. A repeated set counts once.

    A set is named by its nominative. If an earlier set has taken that, more forms follow: `ze`, and then `ze/hir`.
    """
    sets: list[PronounSet] = []
    for forms in dict.fromkeys(spell_out(text) for text in texts):
        sets.append(PronounSet(_name(forms, sets), forms))
    if len(sets) < 2:
        raise ValueError("an answer needs something to be compared with. List at least two sets")
    return sets


def spell_out(text: str) -> Forms:
    """Return the five forms of a set that is named or spelt, or raise a ValueError.

    Some forms of a built-in set, in their order, stand for it: `she/her` or `they/them/theirs`. Any other set needs its
    first three. If it stops there, the rest are regular: zie/zim/zir goes on with zirs and zimself.
    """
    words = tuple(word.strip() for word in text.casefold().split("/"))
    for forms in BUILT_IN_FORMS:
        if _abbreviates(words, forms):
            return forms

    are_words = all(re.fullmatch(WORD, word) for word in words)
    if not are_words or not len(CASES) <= len(words) <= len(ALL_CASES):
        raise ValueError(
            f"{text!r} is no pronoun set. Use {', '.join(BUILT_IN)}, or spell one out, as in zie/zim/zir/zirs/zimself"
        )
    nominative, accusative, possessive = words[: len(CASES)]
    independent = possessive if possessive.endswith("s") else possessive + "s"
    regular = (nominative, accusative, possessive, independent, accusative + "self")
    return words + regular[len(words) :]


def _spellings_of(form: str) -> Forms:
    return (form, *OTHER_SPELLINGS.get(form, ()))


def _abbreviates(words: Forms, forms: Forms) -> bool:
    """Say whether the words are the nominative, and then some of the other forms in their order."""
    remaining = iter(forms[1:])
    are_in_order = all(any(word in _spellings_of(form) for form in remaining) for word in words[1:])
    return words[0] == forms[0] and are_in_order


def _name(forms: Forms, earlier: Sequence[PronounSet]) -> str:
    """Join the fewest forms with which no earlier set begins."""
    count = 1
    while any(pronoun_set.forms[:count] == forms[:count] for pronoun_set in earlier):
        count += 1
    return "/".join(forms[:count])
