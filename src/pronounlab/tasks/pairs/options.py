"""Read the options in a cell, however their writer set them apart."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pronounlab.files.formats import spell

#: A list as pandas writes one into a CSV file: ['is', 'are'].
PYTHON_LIST = re.compile(r"\[\s*['\"\d].*\]", re.DOTALL)
THOUSANDS = re.compile(r"\d,\d{3}(?!\d)")
COMMA_OUTSIDE_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")


def split_options(cell: Any) -> list[str]:
    """Read `is|are`, `is; are`, `is, are` or a list, or raise a ValueError that says what is unclear.

    An empty option stays, so `a|the|` has three. An empty cell has none.
    """
    is_list = isinstance(cell, Iterable) and not isinstance(cell, str)
    listed = cell if is_list else _split_text(spell(cell).strip())
    return list(dict.fromkeys(spell(option).strip() for option in listed))


def match_option(typed: str, options: Sequence[str]) -> str:
    """Return the option that was meant. Capitals do not matter, unless two options differ in nothing else."""
    matches = [option for option in options if option.casefold() == typed.strip().casefold()]
    return matches[0] if len(matches) == 1 else typed.strip()


def _split_text(text: str) -> list[Any]:
    if not text:
        return []
    if PYTHON_LIST.fullmatch(text):
        # NumPy prints a list without commas, which Python would read as one long string.
        with_commas = re.sub(r"(['\"])\s+(['\"])", r"\1, \2", text)
        try:
            return list(ast.literal_eval(with_commas))
        except (ValueError, SyntaxError):
            raise ValueError(f"the options {text!r} are no list that can be read. Set them apart with |") from None
    for separator in "|;":
        if separator in text:
            return text.split(separator)
    if COMMA_OUTSIDE_NUMBER.search(text):
        return COMMA_OUTSIDE_NUMBER.split(text)
    if THOUSANDS.search(text):
        raise ValueError(f"a comma in the options {text!r} may be part of a number. Set them apart with |")
    return text.split(",")
