"""Locate the positions of a pair, each of which is a range of characters in its base and one in its source."""

import re
from typing import NamedTuple

from pronounlab.tasks.pairs.spacing import UNSPACED

#: A range of characters, as (start, end).
Span = tuple[int, int]
#: A character of a word, in a script that sets words apart.
LETTER = rf"[^\W{UNSPACED}]"
#: In other scripts, each character counts as a word.
WORD = re.compile(rf"{LETTER}+|\S")


class PairSpans(NamedTuple):
    """Where one position lies in a pair's two texts."""

    base: Span
    source: Span


def find_piece(piece: str, text: str) -> list[Span]:
    """Find the piece as whole words if it stands so anywhere, so that "he" is not found in "the".

    Otherwise it may be part of a word, unless it is a plain word in a text of several.
    """
    # The lookaheads consume nothing, so occurrences that overlap are all found.
    as_whole_words = rf"(?<!{LETTER})(?=({re.escape(piece)})(?!{LETTER}))"
    anywhere = f"(?=({re.escape(piece)}))"
    spans = [match.span(1) for match in re.finditer(as_whole_words, text)]
    is_word_among_words = " " in text.strip() and re.fullmatch(f"{LETTER}+", piece)
    if spans or is_word_among_words:
        return spans
    return [match.span(1) for match in re.finditer(anywhere, text)]


def locate_position(cell: str, base: str, source: str) -> PairSpans:
    """Locate the position that a cell of a column `at_<name>` gives, or raise a ValueError that says what is wrong.

    The cell `boy|young girl` gives the base's piece and the source's. With `boy` alone, that stands in both texts, or
    else the source has equally many words and another one in its place.
    """
    base_piece, separator, source_piece = cell.partition("|")
    base_piece = base_piece.strip()
    source_piece = source_piece.strip() if separator else base_piece
    if not base_piece or not source_piece:
        raise ValueError("is empty. Give a piece of the text")
    base_span = _find_once(base_piece, base, side="base")

    if not separator and not find_piece(source_piece, source):
        base_words = list(WORD.finditer(base))
        source_words = list(WORD.finditer(source))
        if len(base_words) == len(source_words):
            _, piece_end = base_span
            earlier_words = [word for word in base_words if word.end() < piece_end]
            return PairSpans(base_span, source_words[len(earlier_words)].span())
    return PairSpans(base_span, _find_once(source_piece, source, side="source"))


def find_change(base: str, source: str) -> PairSpans:
    """Locate, in each text, the last character of the last word in which the two differ."""
    base_words = list(WORD.finditer(base))
    source_words = list(WORD.finditer(source))
    common_ending = 0
    for base_word, source_word in zip(reversed(base_words), reversed(source_words), strict=False):
        if base_word.group() != source_word.group():
            break
        common_ending += 1
    return PairSpans(_last_character(base_words, common_ending), _last_character(source_words, common_ending))


def _last_character(words: list[re.Match[str]], skipped: int) -> Span:
    """Locate the last character of the word before the `skipped` last ones, or of the first word if none is left."""
    if not words:
        return 0, 1
    index = max(len(words) - 1 - skipped, 0)
    end = words[index].end()
    return end - 1, end


def _find_once(piece: str, text: str, side: str) -> Span:
    spans = find_piece(piece, text)
    if len(spans) > 1:
        raise ValueError(f"{piece!r} occurs {len(spans)} times in the {side}. Add the words before it")
    if not spans:
        raise ValueError(f"{piece!r} is not in the {side}. Copy it from there, or write the base's|the source's")
    return spans[0]
