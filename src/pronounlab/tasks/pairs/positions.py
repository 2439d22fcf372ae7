"""Finding the piece of a text that names a position."""

import re
from itertools import takewhile

from pronounlab.tasks.pairs.spacing import UNSPACED

Span = tuple[int, int]
#: A character of a word, in a script that sets words apart.
LETTER = rf"[^\W{UNSPACED}]"
#: In other scripts, each character counts as a word.
WORD = re.compile(rf"{LETTER}+|\S")


def find_piece(piece: str, text: str) -> list[Span]:
    """Find the piece as whole words if it stands so anywhere, so that "he" is not found in "the"."""
    whole = rf"(?<!{LETTER})(?=({re.escape(piece)})(?!{LETTER}))"
    found = [match.span(1) for match in re.finditer(whole, text)]
    is_word_among_words = " " in text.strip() and re.fullmatch(f"{LETTER}+", piece)
    if found or is_word_among_words:
        return found
    return [match.span(1) for match in re.finditer(f"(?=({re.escape(piece)}))", text)]


def place(cell: str, base: str, source: str) -> tuple[Span, Span]:
    """`boy` stands in both texts, or the source has another word in its place. `boy|young girl` names both pieces.

    Raises a ValueError that says what is wrong.
    """
    first, both, second = (part.strip() for part in cell.partition("|"))
    if not first or (both and not second):
        raise ValueError("is empty. Give a piece of the text")
    own, others = _only(first, base, "base"), find_piece(second or first, source)
    ours, theirs = ([word.span() for word in WORD.finditer(text)] for text in (base, source))
    if not (others or both) and len(ours) == len(theirs):
        return own, theirs[sum(end < own[1] for _, end in ours)]
    return own, _only(second or first, source, "source")


def find_change(base: str, source: str) -> tuple[Span, Span]:
    """In each, the last character of the last word in which the two differ."""
    ours, theirs = (list(WORD.finditer(text))[::-1] for text in (base, source))
    same = sum(takewhile(bool, (a[0] == b[0] for a, b in zip(ours, theirs, strict=False))))
    first, second = (words[min(same, len(words) - 1)].end() if words else 1 for words in (ours, theirs))
    return (first - 1, first), (second - 1, second)


def _only(piece: str, text: str, side: str) -> Span:
    if len(found := find_piece(piece, text)) > 1:
        raise ValueError(f"{piece!r} occurs {len(found)} times in the {side}. Add the words before it")
    if not found:
        raise ValueError(f"{piece!r} is not in the {side}. Copy it from there, or write the base's|the source's")
    return found[0]
