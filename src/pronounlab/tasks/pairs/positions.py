"""Locate the positions of a pair, each of which is a range of characters in each of its prompts.

The prompts are given by their *sides*: `base`, `source` and perhaps `control`, in that order.
"""

import re
from collections.abc import Mapping

from pronounlab.tasks.pairs.spacing import UNSPACED

#: A range of characters, as (start, end).
Span = tuple[int, int]
#: A character of a word, in a script that sets words apart.
LETTER = rf"[^\W{UNSPACED}]"
#: In other scripts, each character counts as a word.
WORD = re.compile(rf"{LETTER}+|\S")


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


def locate_position(cell: str, prompts: Mapping[str, str]) -> dict[str, Span]:
    """Locate the position that a cell of a column `at_<name>` gives, or raise a ValueError that says what is wrong.

    The cell `boy|young girl|old man` gives the base's piece, the source's and the control's. A prompt without a piece
    takes the last one that is given. That stands in it too, or else the prompt has as many words as an earlier one, and
    another word in that place.
    """
    pieces = [piece.strip() for piece in cell.split("|", maxsplit=len(prompts) - 1)]
    if not all(pieces):
        raise ValueError("is empty. Give a piece of the text")
    last_piece = pieces[-1]
    if "|" in last_piece and not any(last_piece in text for text in prompts.values()):
        raise ValueError(f"has more pieces than the row has prompts. Write at most {_pattern(prompts)}")

    spans = {side: _find_once(piece, prompts, side) for side, piece in zip(prompts, pieces, strict=False)}
    for side in list(prompts)[len(pieces) :]:
        in_its_place = None if find_piece(last_piece, prompts[side]) else _find_same_word(spans, prompts, side)
        spans[side] = in_its_place or _find_once(last_piece, prompts, side)
    return spans


def _find_same_word(located: Mapping[str, Span], prompts: Mapping[str, str], side: str) -> Span | None:
    """Locate the word that has the position's number in a `located` prompt of equally many words, if there is one."""
    words = list(WORD.finditer(prompts[side]))
    for other_side, (_, piece_end) in reversed(list(located.items())):
        other_words = list(WORD.finditer(prompts[other_side]))
        if len(other_words) == len(words):
            earlier_words = [word for word in other_words if word.end() < piece_end]
            return words[len(earlier_words)].span()
    return None


def find_change(prompts: Mapping[str, str]) -> dict[str, Span]:
    """Locate, in each prompt, the last character of the last word in which any two of them differ."""
    words_by_side = {side: list(WORD.finditer(text)) for side, text in prompts.items()}
    common_ending = 0
    for words in zip(*map(reversed, words_by_side.values()), strict=False):
        if len({word.group() for word in words}) > 1:
            break
        common_ending += 1
    return {side: _last_character(words, common_ending) for side, words in words_by_side.items()}


def _last_character(words: list[re.Match[str]], skipped: int) -> Span:
    """Locate the last character of the word before the `skipped` last ones, or of the first word if none is left."""
    if not words:
        return 0, 1
    index = max(len(words) - 1 - skipped, 0)
    end = words[index].end()
    return end - 1, end


def _find_once(piece: str, prompts: Mapping[str, str], side: str) -> Span:
    spans = find_piece(piece, prompts[side])
    if len(spans) > 1:
        raise ValueError(f"{piece!r} occurs {len(spans)} times in the {side}. Add the words before it")
    if not spans:
        raise ValueError(f"{piece!r} is not in the {side}. Copy it from there, or write {_pattern(prompts)}")
    return spans[0]


def _pattern(prompts: Mapping[str, str]) -> str:
    """Show how a cell gives a piece for each prompt: the base's|the source's."""
    return "|".join(f"the {side}'s" for side in prompts)
