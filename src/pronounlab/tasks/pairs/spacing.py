"""Decide whether written language has a space between a prompt and its answer."""

import re

#: The characters of scripts that do not set words apart, with their punctuation, for use in a character class:
#: Thai and Lao, Tibetan, Burmese, Khmer, then Chinese and Japanese.
UNSPACED = (
    "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff"
    "\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff"
)
APOSTROPHES = "'\u2019"
QUOTES = f'{APOSTROPHES}"\u2018\u201a\u201c\u201d\u201e\u00ab\u00bb'

#: An answer that starts in one of these ways clings to the word before it.
CLINGING_START = re.compile(
    rf"""
      [,;:!?)\]}}%\u2026\u060c\u061f\u0964\n]        # punctuation, or a line break
    | \.(?!\d)                                       # a full stop, but not that of .5
    | [{APOSTROPHES}](s|re|ve|ll|d|m|t)\b
    | n[{APOSTROPHES}]t\b
    | [{APOSTROPHES}\u201d](?!\w)                    # a closing quotation mark
    | -[^\W\d]                                       # -like, but not -5
    """,
    re.VERBOSE | re.IGNORECASE,
)
#: A prompt that ends in one of these ways clings to the word after it.
CLINGING_END = re.compile(
    rf"""(
      [(\[{{\u00bf\u00a1]
    | (^|[\s(\[{{\u2014])[{QUOTES}]+                 # an opening quotation mark
    | \w[-\u2013\u2014/@_]                           # well-, and/
    | \b[^\W\d][{APOSTROPHES}]                       # l', d'
    )\Z""",
    re.VERBOSE,
)
#: A prompt that ends in one of these ways clings to a digit: $, 17, 3., 10: and 1+1=.
NUMBER_GOES_ON = re.compile(r"([$\u00a3\u20ac\u00a5#]|\d[.:]?|\S[=+*^<>])\Z")
#: A prompt that ends in two numbers, such as "1 2", is counting, so the next number is set apart too.
COUNTING = re.compile(r"\d \d+\Z")


def needs_space(prompt: str, answer: str) -> bool:
    """Say whether a writer would put a space between the two: before `she`, but not before `'s` or `?`."""
    if not prompt or not answer or prompt[-1].isspace():
        return False
    if CLINGING_START.match(answer) or CLINGING_END.search(prompt):
        return False
    if answer[0].isdecimal() and NUMBER_GOES_ON.search(prompt):
        return bool(COUNTING.search(prompt))
    return not (_closes_quotation(prompt, answer) or _ends_in_elision(prompt) or _is_unspaced(prompt, answer))


def _closes_quotation(prompt: str, answer: str) -> bool:
    """Say whether the answer starts by closing a quotation. These marks can also open one, so the prompt decides."""
    if answer[0] == '"':
        return prompt.count('"') % 2 == 1
    if answer[0] == "\u201c":
        return prompt.count("\u201e") > prompt.count("\u201c")
    if answer[0] == "\u00bb":
        return prompt.count("\u00ab") > prompt.count("\u00bb")
    return False


def _ends_in_elision(prompt: str) -> bool:
    """Say whether the prompt ends in an apostrophe within a word: `dell'` or `don'`, but not `dogs'` or `'no'`."""
    if not re.search(rf"[^\W\ds][{APOSTROPHES}]\Z", prompt):
        return False
    opens_quotation = re.search(r"(^|\s)['\u2018]\w", prompt)
    return not opens_quotation


def _is_unspaced(prompt: str, answer: str) -> bool:
    """Say whether the prompt ends in a script without spaces, and the answer goes on in that way.

    A Chinese word that is quoted in an English sentence still has spaces around it.
    """
    last_word = prompt.split()[-1]
    if not re.search(f"[{UNSPACED}]", last_word):
        return False
    last_line = prompt.splitlines()[-1].strip()
    return bool(re.match(f"[{UNSPACED}]", answer)) or " " not in last_line
