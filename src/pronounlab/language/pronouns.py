"""The pronoun sets. A set goes by its nominative form, whatever case a sentence needs."""

import re
from itertools import permutations

PRONOUNS = ("he", "she", "they")
FORMS = {
    "NOM": {"he": "he", "she": "she", "they": "they"},
    "ACC": {"he": "him", "she": "her", "they": "them"},
    "POSS": {"he": "his", "she": "her", "they": "their"},
}
CASES = tuple(FORMS)

SENTENCE_END = re.compile(r"(?<!\.)(?<!\.\w)[.!?]$")  # not an ellipsis, nor the end of "a.m."

#: The orders in which a prompt can list the options.
ORDERS = tuple(permutations(PRONOUNS))


def inflect(pronoun: str, case: str, after: str) -> str:
    """The pronoun as it is written after the text `after`: with a capital if it opens a sentence."""
    form = FORMS[case][pronoun]
    before = after.rstrip().rstrip("\"'\u201c\u2018(").rstrip()
    return form.capitalize() if not before or SENTENCE_END.search(before) else form
