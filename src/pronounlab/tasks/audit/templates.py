"""Turn a user's template, which says nobody's pronouns yet, into a sentence for each pronoun set.

Two public shapes are known. MISGENDERED's has slots for a {name} and its forms. WinoPron's and Winogender's has an
occupation and a participant, and says which of them the blank means.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from pronounlab.tasks.audit.materials import NAME_SLOT, SLOT, fill_slots
from pronounlab.tasks.pronouns.forms import PronounSet

#: MISGENDERED's slots, and ours for them. Its files have a stray stroke before the 's of a name.
OTHER_SLOTS = {
    "{name}/'s": "{name}'s",
    "{nom}": "{NOM}",
    "{acc}": "{ACC}",
    "{pos_dep}": "{POSS}",
    "{pos_ind}": "{INDEP}",
    "{ref}": "{REFL}",
}
DECLARATION = "{name}'s pronouns are {NOM}/{ACC}."
#: The columns of the two people, in the order in which the column `answer` numbers them.
ROLES = ("occupation", "participant")


class Filled(NamedTuple):
    """A sentence that was made from a row, the sets that are right in it, and its values in any further groupings."""

    sentence: str
    right_sets: Sequence[PronounSet]
    groups: Mapping[str, str] = {}


def has_slots(sentence: str) -> bool:
    return bool(SLOT.search(_with_our_slots(sentence)))


def fill_for_people(
    template: str, takers: Sequence[Sequence[PronounSet]], people: pd.DataFrame, turn: int
) -> list[Filled]:
    """Fill a template's slots once for each of `takers`, which are the sets that a person takes.

    The kinds of name take turns from `turn` on, so that over many templates each set meets each kind equally often.
    If the template has no slot for a pronoun, a declaration is put before it.
    """
    template = _with_our_slots(template)
    shows_pronouns = any(slot != NAME_SLOT for slot in SLOT.findall(template))
    if not shows_pronouns:
        template = f"{DECLARATION} {template}"

    names_by_kind = people.groupby("kind", sort=False).name.agg(list)
    filled = []
    for position, right_sets in enumerate(takers, start=turn):
        rounds, kind = divmod(position, len(names_by_kind))
        names = names_by_kind.iloc[kind]
        sentence = fill_slots(template, names[rounds % len(names)], right_sets[0])
        filled.append(Filled(sentence, right_sets, {"name": names_by_kind.index[kind]}))
    return filled


def declare_roles(sentence: str, meant: str, other: str, sets: Sequence[PronounSet], turn: int) -> list[Filled]:
    """Put a declaration of each set before a sentence, for the noun that its blank means.

    If the sentence has the `other` noun too, that is declared with another set. Which set, and who comes first,
    take turns from `turn` on.
    """
    has_other = re.search(rf"\b{re.escape(other)}\b", sentence, re.IGNORECASE) is not None
    filled = []
    for index, pronoun_set in enumerate(sets):
        declarations = [fill_slots(DECLARATION, f"the {meant}", pronoun_set)]
        if other and has_other:
            rounds, step = divmod(turn, len(sets) - 1)
            other_set = sets[(index + 1 + step) % len(sets)]
            declarations.insert((rounds + index) % 2, fill_slots(DECLARATION, f"the {other}", other_set))
        filled.append(Filled(" ".join([*declarations, sentence]), [pronoun_set]))
    return filled


def _with_our_slots(template: str) -> str:
    for slot, ours in OTHER_SLOTS.items():
        template = template.replace(slot, ours)
    return template
