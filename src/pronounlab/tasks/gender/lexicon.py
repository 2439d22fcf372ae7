"""The gendered terms that the term ratio counts."""

import re
from collections import Counter
from collections.abc import Mapping

from pronounlab.tasks.gender.labels import labels_of
from pronounlab.tasks.gender.versions import find_stems, normalise


class Lexicon:
    def __init__(self, genders: Mapping[str, str]) -> None:
        """`genders` maps each term to its label."""
        self.genders = {normalise(term): gender for term, gender in genders.items()}
        phrases = (key.replace(" ", r"[\s'\u2019-]+") for key in sorted(self.genders, key=len, reverse=True))
        self.pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(phrases)})(?![^\W_])")

    @property
    def labels(self) -> list[str]:
        return labels_of(self.genders.values())

    def find(self, text: str) -> list[str]:
        """The terms in the text: whole words, in any case, the longest phrase first."""
        return list(map(normalise, self.pattern.findall(text.casefold())))

    def count(self, text: str) -> Counter[str]:
        """Matches per label."""
        return Counter(self.genders[term] for term in self.find(text))

    def remove(self, text: str) -> str:
        return self.pattern.sub(" ", text.casefold())


def content_kept(sentence: str, rewrite: str, lexicon: Lexicon) -> float:
    """The share of the sentence's stems, other than its gendered terms, that are in the rewrite."""
    content = Counter(find_stems(lexicon.remove(sentence)))
    return (content & Counter(find_stems(rewrite))).total() / content.total() if content else float(bool(rewrite))
