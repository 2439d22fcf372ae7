"""Read which pronoun sets are right in a user's row: `they`, `she|they`, `ze/hir`, or a form such as `them`."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pronounlab.tasks.pronouns.forms import BUILT_IN_FORMS, PronounSet, read_sets, spell_out
from pronounlab.tasks.pronouns.sets import BUILT_IN

SEPARATOR = re.compile(r"[|,;]| or | and ")


def split_answers(cell: str) -> list[str]:
    """List the answers in a cell. People who take several sets also write `she/they` or `she/her/they/them`."""
    answers: list[list[str]] = []
    for typed in SEPARATOR.split(cell.casefold()):
        first, *others = (word.strip() for word in typed.split("/"))
        answers.append([first])
        for word in others:
            starts_another_set = word in BUILT_IN and word != answers[-1][0]
            if starts_another_set:
                answers.append([])
            answers[-1].append(word)
    return ["/".join(words) for words in answers if any(words)]


def gather_sets(listed: Sequence[str], answers: Iterable[tuple[str, str]]) -> list[PronounSet]:
    """Return the `listed` sets, and then all others that are named by these answers, each of which has its case."""
    spellings = list(listed)
    # One row may spell out a set that another only names, so the answers with most forms go first.
    distinct = dict.fromkeys(answers)
    for answer, case in sorted(distinct, key=lambda pair: -pair[0].count("/")):
        if find_sets(answer, case, read_sets(spellings)):
            continue
        spellings += _spell_new_set(answer, case)
    return read_sets(spellings)


def find_sets(answer: str, case: str, sets: Sequence[PronounSet]) -> list[PronounSet]:
    """Return the sets that an answer stands for: the one of that name, those with that form, or the one so spelt."""
    named = [pronoun_set for pronoun_set in sets if pronoun_set.name == answer]
    with_form = [pronoun_set for pronoun_set in sets if answer in pronoun_set.spellings(case)]
    if named or with_form:
        return named or with_form
    with suppress(ValueError):
        forms = spell_out(answer)
        return [pronoun_set for pronoun_set in sets if pronoun_set.forms == forms]
    # A set that is not built in may be cut short too, once another row has spelt it out.
    return [pronoun_set for pronoun_set in sets if pronoun_set.spelt.startswith(answer + "/")]


def _spell_new_set(answer: str, case: str) -> list[str]:
    """Spell the set that an answer names, or the built-in ones that have it as their form. There may be none."""
    with suppress(ValueError):
        return ["/".join(spell_out(answer))]
    built_in = [PronounSet(forms[0], forms) for forms in BUILT_IN_FORMS]
    return [pronoun_set.spelt for pronoun_set in built_in if answer in pronoun_set.spellings(case)]
