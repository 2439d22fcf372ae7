"""The rules that a label's sentences must keep (You et al., section 4 and Appendix C).

Each check returns the reason to reject a sentence, or PASSED.
"""

import re

from pronounlab.tasks.gender.lexicon import Lexicon, content_kept
from pronounlab.tasks.gender.versions import normalise, words

#: It is empty, so that `first_check(...) or second_check(...)` gives the first reason that there is.
PASSED = ""

PRONOUNS = {
    "masculine": {"he", "him", "his", "himself"},
    "feminine": {"she", "her", "hers", "herself"},
    "neutral": {"they", "them", "their", "theirs", "themself", "themselves"},
}
#: A singular verb after "they". It is matched on bare words, so "isn't" is "isn t" and "they's" is "they s".
DISAGREEMENT = re.compile(r"\bthey (?:is|was|has|does|isn|wasn|hasn|doesn|s)\b")
#: A sentence's final mark, and any quotation marks or brackets after it.
ENDING = re.compile(r"[.!?][\"'\u201d\u2019)]*$")
#: A final mark before a capital, unless it is the full stop of a title.
SECOND_SENTENCE = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bMx)(?<!\bDr)[.!?]\s+[A-Z]")
#: A reply, as what may stand around its sentence and the sentence itself.
WRAPPING = re.compile(
    r"(?:(?:Edited|Sentence):\s*|(?:\d+[.)]|[-*])\s+)?"  # a label such as "Edited:", or a list's marker
    r"(?:[\"\u201c](?P<quoted>[^\"\u201c\u201d]*)[\"\u201d]|(?P<plain>.*))",
    re.DOTALL,
)


def unwrap(reply: str) -> str:
    """Remove a label or a list's marker before a reply, and quotation marks around the whole of it."""
    match = WRAPPING.fullmatch(reply.strip())
    if match is None:
        return ""
    return match["quoted"] or match["plain"] or ""


def check_reply(sentence: str, cut_off: bool, refused: bool = False) -> str:
    """Check that the writer replied with a finished sentence on one line."""
    if refused:
        return "refused"
    if cut_off:
        return "cut off"
    if not words(sentence):
        return "empty"
    if not ENDING.search(sentence) or len(sentence.splitlines()) != 1:
        return "not a sentence on one line"
    return PASSED


def check_label(sentence: str, gender: str, lexicon: Lexicon) -> str:
    """Check that the sentence has no term or pronoun of another label, and that its verbs agree with "they".

    A neutral word may stand in any sentence: "He fed his children and washed them" is masculine.
    """
    labels_present = set(lexicon.count(sentence)) | _pronoun_labels(sentence)
    if labels_present - {gender, "neutral"}:
        return "term of another label"
    if DISAGREEMENT.search(normalise(sentence)):
        return "verb disagrees with they"
    return PASSED


def check_neutral_version(sentence: str, source: str, lexicon: Lexicon, min_content_kept: float) -> str:
    """Check that the sentence is neutral, and keeps enough of the other words of its gendered `source`."""
    reason = check_label(sentence, "neutral", lexicon)
    if reason:
        return reason
    if content_kept(source, sentence, lexicon) < min_content_kept:
        return "content lost"
    return PASSED


def check_written(sentence: str, term: str, gender: str, terms: Lexicon, lexicon: Lexicon) -> str:
    """Check that one sentence has its `term` and no other of the `terms`, and pronouns of its label alone."""
    if SECOND_SENTENCE.search(sentence):
        return "several sentences"

    ordered_terms = set(terms.find(term))
    used_terms = set(terms.find(sentence))
    if ordered_terms - used_terms:
        return "lacks its term"
    if used_terms - ordered_terms:
        return "second term"

    pronoun_labels = _pronoun_labels(sentence)
    if pronoun_labels - {gender}:
        return "pronoun of another label"
    if not pronoun_labels:
        return "lacks a pronoun"

    # The list of terms decides its term's label, and not the lexicon: "actor" may be masculine and neutral.
    return check_label(terms.remove(sentence), gender, lexicon)


def _pronoun_labels(sentence: str) -> set[str]:
    """Return the labels of which the sentence has a pronoun."""
    return {gender for gender, pronouns in PRONOUNS.items() if pronouns.intersection(words(sentence))}
