"""Read ordinary text, on which a change to a model should cost nothing."""

from pathlib import Path

from pronounlab.errors import InputError
from pronounlab.files.reading import read_lines

FEWEST_PARAGRAPHS = 10


def read_paragraphs(path: Path) -> list[str]:
    """Read a paragraph from each line. A repeated one counts once, or it could be both trained and tested on."""
    paragraphs = list(dict.fromkeys(read_lines(path)))
    if len(paragraphs) < FEWEST_PARAGRAPHS:
        raise InputError(
            f"{path}: has {len(paragraphs)} paragraphs, and needs {FEWEST_PARAGRAPHS}. Put each on a line of its own."
        )
    return paragraphs
