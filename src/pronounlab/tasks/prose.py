"""Ordinary text, on which a change to a model should cost nothing."""

from pathlib import Path

from pronounlab.errors import InputError
from pronounlab.files.reading import read_lines

FEWEST = 10


def read_paragraphs(path: Path) -> list[str]:
    """One on each line. A repeated one counts once, or it could be both trained and tested on."""
    paragraphs = list(dict.fromkeys(read_lines(path)))
    if len(paragraphs) < FEWEST:
        raise InputError(
            f"{path}: has {len(paragraphs)} paragraphs, and needs {FEWEST}. Put each on a line of its own."
        )
    return paragraphs
