"""The pronoun sets. A set goes by its nominative form, whatever case a sentence needs."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

CASES = ("NOM", "ACC", "POSS")
BUILT_IN = {"he": "he/him/his", "she": "she/her/her", "they": "they/them/their", "xe": "xe/xem/xyr"}
MOST_SETS = 20  # beyond that, the number of an order of the options has more than 63 bits
WORD = r"[^\W\d_]+"
ABBREVIATIONS = "".join(
    rf"(?<!\b{word})" for word in ("etc", "vs", "cf", "approx", "al", "Jr", "Sr", "Inc", "Ltd", "Co")
)
# Not an ellipsis, nor the end of "a.m." or "etc."
SENTENCE_END = re.compile(rf"((?<!\.)(?<!\.\w){ABBREVIATIONS}\.|[!?])$")
#: What may stand between a sentence's end and the next word.
MARKS = "\"'\u201c\u201d\u2018\u2019\u00ab\u00bb\u201e()[]*_ \t\n"


class Pronouns(Sequence[str]):
    """The sets of a study by their names, which are the options of every question."""

    def __init__(self, sets: Iterable[str]) -> None:
        """Each is a built-in name, or three forms such as `ze/zir/zir`."""
        spelt = [BUILT_IN.get(text, text) for text in sets]
        for text in spelt:
            if not re.fullmatch(f"{WORD}/{WORD}/{WORD}", text):
                raise ValueError(
                    f"{text!r} is no pronoun set. Use {', '.join(BUILT_IN)}, or a nominative, an accusative and a "
                    "possessive such as ze/zir/zir"
                )
        if not 3 <= len(spelt) <= MOST_SETS:
            raise ValueError(f"three mechanisms need three pronouns to differ. List from 3 to {MOST_SETS} sets")
        #: By case, in the order of `names`.
        self.forms = dict(zip(CASES, zip(*(text.split("/") for text in spelt), strict=True), strict=True))
        self.names: tuple[str, ...] = self.forms["NOM"]
        for forms in self.forms.values():
            if shared := [form for form in forms if forms.count(form) > 1]:
                raise ValueError(f"two sets have the form {shared[0]!r}, so no answer could tell them apart. Keep one")

    @property
    def spelt(self) -> list[str]:
        """As they would be given."""
        return list(map("/".join, zip(*self.forms.values(), strict=True)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pronouns) and self.forms == other.forms

    def __getitem__(self, index: Any) -> Any:
        return self.names[index]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def orders(self) -> int:
        """In how many orders a prompt can list the options."""
        return math.factorial(len(self))

    def listed(self, case: str, order: int) -> list[str]:
        """The forms in their `order`-th permutation."""
        left, listed = list(self.forms[case]), []
        while left:
            index, order = divmod(order, math.factorial(len(left) - 1))
            listed.append(left.pop(index))
        return listed

    def fair_orders(self) -> list[int]:
        """Orders that put each option in each place equally often: all of them, or of many sets the rotations."""
        n = len(self)
        if n <= 4:
            return list(range(self.orders))
        return [first * sum(math.factorial(n - 1 - place) for place in range(n - first)) for first in range(n)]

    def inflect(self, name: str, case: str, after: str) -> str:
        """The pronoun as it is written after the text `after`: with a capital if it opens a sentence."""
        form = self.forms[case][self.names.index(name)]
        before = after.rstrip(MARKS)[-20:]
        return form.capitalize() if not before or SENTENCE_END.search(before) else form


#: The sets of the pronoun paper.
PAPER = ("he", "she", "they")
