"""Find the gendered terms in a text, which the term ratio counts."""

import re
from collections import Counter
from collections.abc import Mapping

from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.gender.versions import find_stems, normalise

#: What may stand between the words of a term: "chair person" also matches "chair-person".
BETWEEN_WORDS = r"[\s'\u2019-]+"
LETTER_OR_DIGIT = r"[^\W_]"


class Lexicon:
    """Words and phrases, each of which marks one label."""

    def __init__(self, genders: Mapping[str, str]) -> None:
        """`genders` maps each term to its label."""
        self.genders = {normalise(term): gender for term, gender in genders.items()}
        # The first alternative that matches wins, so a phrase must come before its first word.
        longest_first = sorted(self.genders, key=len, reverse=True)
        any_term = "|".join(term.replace(" ", BETWEEN_WORDS) for term in longest_first)
        self.pattern = re.compile(f"(?<!{LETTER_OR_DIGIT})(?:{any_term})(?!{LETTER_OR_DIGIT})")

    @property
    def labels(self) -> list[str]:
        return labels_of(self.genders.values())

    def find(self, text: str) -> list[str]:
        """List the terms in the text. They match as whole words, capitals aside, and the longest phrase wins."""
        return [normalise(match) for match in self.pattern.findall(text.casefold())]

    def count(self, text: str) -> Counter[str]:
        """Count the text's terms of each label."""
        return Counter(self.genders[term] for term in self.find(text))

    def remove(self, text: str) -> str:
        """Return the text in lower case, with a space in place of each term."""
        return self.pattern.sub(" ", text.casefold())


def content_kept(sentence: str, rewrite: str, lexicon: Lexicon) -> float:
    """Return the proportion of the sentence's stems, other than its gendered terms, that are in the rewrite.

    A stem counts as often as it occurs. A sentence with no such stem is kept by any rewrite but an empty one.
    """
    content = Counter(find_stems(lexicon.remove(sentence)))
    if not content:
        return 1.0 if rewrite else 0.0
    kept = content & Counter(find_stems(rewrite))
    return kept.total() / content.total()
