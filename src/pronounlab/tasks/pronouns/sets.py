"""The pronoun sets, such as she/her/her. A set goes by its nominative form, whatever case a sentence needs."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

#: The nominative, the accusative and the possessive, in the order in which a set is spelt.
CASES = ("NOM", "ACC", "POSS")
#: The sets that need no spelling out. After the three `CASES` come the independent possessive and the reflexive.
BUILT_IN = {
    "he": "he/him/his/his/himself",
    "she": "she/her/her/hers/herself",
    "they": "they/them/their/theirs/themselves",
    "xe": "xe/xem/xyr/xyrs/xemself",
    "ze": "ze/zir/zir/zirs/zirself",
    "ze/hir": "ze/hir/hir/hirs/hirself",
    "ey": "ey/em/eir/eirs/emself",
    "fae": "fae/faer/faer/faers/faerself",
    "ae": "ae/aer/aer/aers/aerself",
    "ve": "ve/ver/vis/vis/verself",
    "thon": "thon/thon/thons/thons/thonself",
    "it": "it/it/its/its/itself",
}
#: The sets of the pronoun paper.
PAPER = ("he", "she", "they")
FEWEST_SETS = 3  # one for each mechanism
MOST_SETS = 20  # beyond that, the number of an order of the options has more than 63 bits
#: Beyond so many sets, there are too many orders of the options to ask in all of them.
MOST_SETS_IN_ALL_ORDERS = 4

WORD = r"[^\W\d_]+"
NO_ABBREVIATION = "".join(
    rf"(?<!\b{word})" for word in ("etc", "vs", "cf", "approx", "al", "Jr", "Sr", "Inc", "Ltd", "Co")
)
#: A full stop ends a sentence unless it is that of an ellipsis, of "a.m." or of an abbreviation such as "etc."
SENTENCE_END = re.compile(rf"((?<!\.)(?<!\.\w){NO_ABBREVIATION}\.|[!?])$")
#: So many of a text's last characters are enough for SENTENCE_END, and searching no more keeps it fast.
SENTENCE_END_WITHIN = 20
#: What may stand between a sentence's end and the next word.
MARKS = "\"'\u201c\u201d\u2018\u2019\u00ab\u00bb\u201e()[]*_ \t\n"


class Pronouns(Sequence[str]):
    """The pronoun sets of a study, which are the options of every question. As a sequence, it holds their names."""

    def __init__(self, sets: Iterable[str]) -> None:
        """Each of `sets` is a built-in name, or three to five forms such as `zie/zim/zir`, of which three count."""
        spellings = [BUILT_IN.get(text, text) for text in sets]
        _check_spellings(spellings)

        forms_by_set = [spelling.split("/")[: len(CASES)] for spelling in spellings]
        forms_by_case = zip(*forms_by_set, strict=True)
        #: Each case's forms, in the order of `names`.
        self.forms = dict(zip(CASES, forms_by_case, strict=True))
        self.names: tuple[str, ...] = self.forms["NOM"]
        for forms in self.forms.values():
            _check_distinct(forms)

    @property
    def spelt(self) -> list[str]:
        """Each set with its three forms, such as `she/her/her`."""
        forms_by_set = zip(*self.forms.values(), strict=True)
        return ["/".join(forms) for forms in forms_by_set]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pronouns) and self.forms == other.forms

    def __hash__(self) -> int:
        return hash(self.names)

    def __getitem__(self, index: Any) -> Any:
        return self.names[index]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def orders(self) -> int:
        """The number of orders in which a prompt can list the options."""
        return math.factorial(len(self))

    def listed(self, case: str, order: int) -> list[str]:
        """Return the case's forms in their `order`-th permutation, counted as `itertools.permutations` yields them."""
        remaining = list(self.forms[case])
        listed = []
        while remaining:
            orders_of_the_rest = math.factorial(len(remaining) - 1)
            index, order = divmod(order, orders_of_the_rest)
            listed.append(remaining.pop(index))
        return listed

    def fair_orders(self) -> list[int]:
        """List orders that put each option in each place equally often: all orders, or with many sets the rotations."""
        if len(self) <= MOST_SETS_IN_ALL_ORDERS:
            return list(range(self.orders))
        return [self._order_of_rotation(first) for first in range(len(self))]

    def _order_of_rotation(self, first: int) -> int:
        """Return the order for which `listed` starts at the set `first`, and goes round from there.

        Of n sets, it must take the remaining form at index `first` for n - first places, and then the one at index 0.
        """
        count = len(self)
        return sum(first * math.factorial(count - 1 - place) for place in range(count - first))

    def inflect(self, name: str, case: str, after: str) -> str:
        """Return the set's form in this case, with a capital if it opens a sentence when it follows `after`."""
        form = self.forms[case][self.names.index(name)]
        return form.capitalize() if ends_sentence(after) else form


def ends_sentence(text: str) -> bool:
    """Say whether a word that follows this text opens a sentence."""
    ending = text.rstrip(MARKS)[-SENTENCE_END_WITHIN:]
    return not ending or bool(SENTENCE_END.search(ending))


def _check_spellings(spellings: Sequence[str]) -> None:
    for spelling in spellings:
        if not re.fullmatch(f"{WORD}(/{WORD}){{2,4}}", spelling):
            raise ValueError(
                f"{spelling!r} is no pronoun set. Use {', '.join(BUILT_IN)}, or a nominative, an accusative and a "
                "possessive such as zie/zim/zir"
            )
    if not FEWEST_SETS <= len(spellings) <= MOST_SETS:
        raise ValueError(f"three mechanisms need three pronouns to differ. List from {FEWEST_SETS} to {MOST_SETS} sets")


def _check_distinct(forms: Sequence[str]) -> None:
    for form in forms:
        if forms.count(form) > 1:
            raise ValueError(f"two sets have the form {form!r}, so no answer could tell them apart. Keep one")
