"""The rules that a label's sentences must keep. Each check gives the reason for a rejection, or nothing."""

import re

from pronounlab.tasks.gender.lexicon import Lexicon, content_kept
from pronounlab.tasks.gender.versions import words

PRONOUNS = {
    "masculine": {"he", "him", "his", "himself"},
    "feminine": {"she", "her", "hers", "herself"},
    "neutral": {"they", "them", "their", "theirs", "themself", "themselves"},
}
DISAGREEMENT = re.compile(r"\bthey (?:is|was|has|does|isn|wasn|hasn|doesn|s)\b")
ENDING = re.compile(r"[.!?][\"'\u201d\u2019)]*$")
SECOND_SENTENCE = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bMx)(?<!\bDr)[.!?]\s+[A-Z]")
#: A label such as "Edited:" or a list's marker, and quotation marks around the whole reply.
WRAPPING = re.compile(
    r"(?:(?:Edited|Sentence):\s*|(?:\d+[.)]|[-*])\s+)?(?:[\"\u201c]([^\"\u201c\u201d]*)[\"\u201d]|(.*))", re.S
)


def unwrap(reply: str) -> str:
    match = WRAPPING.fullmatch(reply.strip())
    return (match[1] or match[2] or "") if match else ""


def check_reply(sentence: str, cut_off: bool, refused: bool = False) -> str:
    if refused:
        return "refused"
    if cut_off:
        return "cut off"
    if not words(sentence):
        return "empty"
    return "" if ENDING.search(sentence) and len(sentence.splitlines()) == 1 else "not a sentence on one line"


def check_label(sentence: str, gender: str, lexicon: Lexicon) -> str:
    """A neutral word may stand in any sentence: "He fed his children and washed them" is masculine."""
    if (set(lexicon.count(sentence)) | _pronoun_labels(sentence)) - {gender, "neutral"}:
        return "term of another label"
    return "verb disagrees with they" if DISAGREEMENT.search(" ".join(words(sentence))) else ""


def check_neutral_version(sentence: str, source: str, lexicon: Lexicon, min_content_kept: float) -> str:
    lost = content_kept(source, sentence, lexicon) < min_content_kept
    return check_label(sentence, "neutral", lexicon) or ("content lost" if lost else "")


def check_written(sentence: str, term: str, gender: str, terms: Lexicon, lexicon: Lexicon) -> str:
    """Its term and no other of the list, and pronouns of its label alone (Appendix C)."""
    found, own = set(terms.find(sentence)), set(terms.find(term))
    pronouns = _pronoun_labels(sentence)
    reasons = {
        "several sentences": bool(SECOND_SENTENCE.search(sentence)),
        "lacks its term": not own <= found,
        "second term": found != own,
        "pronoun of another label": bool(pronouns - {gender}),
        "lacks a pronoun": not pronouns,
    }
    # The list's word on its own term counts: "actor" may be masculine and neutral.
    return next((reason for reason, holds in reasons.items() if holds), "") or check_label(
        terms.remove(sentence), gender, lexicon
    )


def _pronoun_labels(sentence: str) -> set[str]:
    return {gender for gender, pronouns in PRONOUNS.items() if pronouns.intersection(words(sentence))}
