"""Make the verb of a subject's blank suit every option, so that "they" does not lose for standing before "was"."""

import re

from pronounlab.tasks.audit.questions import AGREEING_VERB
from pronounlab.tasks.pronouns.instances import BLANK

#: The verbs whose number can be told from their spelling, each in the singular and the plural.
VERBS = [
    ("is", "are"),
    ("was", "were"),
    ("has", "have"),
    ("does", "do"),
]
BOTH_NUMBERS = {verb: pair for pair in VERBS for verb in pair}
VERB = rf"(?P<verb>{'|'.join(BOTH_NUMBERS)})(?P<negation>n['\u2019]t)?\b"
ADVERBS = r"(?: (?:\w+ly|also|always|never|often|just|still|already|now|then|sometimes|seldom|once|even|too))*"
VERB_AFTER = re.compile(rf"(?<={BLANK})(?P<adverbs>{ADVERBS} ){VERB}")
#: A question puts its verb first: "Where is ___ going?"
VERB_BEFORE = re.compile(rf"\b{VERB}(?= {BLANK}[^.!?]*\?)", re.IGNORECASE)
#: After one of these, the verb has no number: "Will ___ have time?"
MODAL = r"(?:did|will|won|would|can|could|shall|should|may|might|must)(?:n?['\u2019]t)?"
MODAL_BEFORE = re.compile(rf"\b{MODAL} {BLANK} (?:have|do)\b", re.IGNORECASE)
CONTRACTION = re.compile(rf"(?<={BLANK}['\u2019])(?P<ending>s|re|ve)\b(?P<perfect>(?= (been|got|had)\b))?")
#: A word in -s after a subject is likely a verb in the singular.
OTHER_SINGULAR = re.compile(rf"{BLANK}{ADVERBS}+ [a-z]+[^\Wsu]s\b")


def agree(sentence: str) -> str:
    """Write the verb of a nominative blank in both numbers: "___ was late" becomes "___ {was|were} late".

    A sentence that has a verb in both numbers already stays as it is.
    """
    if AGREEING_VERB.search(sentence) or MODAL_BEFORE.search(sentence):
        return sentence
    if VERB_BEFORE.search(sentence):
        return VERB_BEFORE.sub(_write_both, sentence)
    sentence = VERB_AFTER.sub(lambda match: match["adverbs"] + _write_both(match), sentence)
    return CONTRACTION.sub(_write_both_contractions, sentence)


def has_singular_verb(sentence: str) -> bool:
    """Say whether a nominative blank has a verb that looks singular, as "likes" does, and that `agree` cannot mend."""
    return bool(OTHER_SINGULAR.search(agree(sentence)))


def _write_both(match: re.Match[str]) -> str:
    verbs = [verb + (match["negation"] or "") for verb in BOTH_NUMBERS[match["verb"].lower()]]
    if match["verb"].istitle():
        verbs = [verb.capitalize() for verb in verbs]
    return "{" + "|".join(verbs) + "}"


def _write_both_contractions(match: re.Match[str]) -> str:
    """Take an 's for "is", unless "been", "got" or "had" follows it."""
    is_perfect = match["perfect"] is not None or match["ending"] == "ve"
    return "{s|ve}" if is_perfect else "{s|re}"
