"""The labels of a corpus's sentences. Tables call a label `gender`, whatever it stands for."""

from collections.abc import Iterable

GENDERS = ("masculine", "feminine", "neutral")
SPLITS = ("train", "validation", "test")
SPLIT_NAMES = dict(zip(SPLITS, [("training",), ("valid", "val", "dev"), ("testing",)], strict=True))


def labels_of(cells: Iterable[str]) -> list[str]:
    """In the order of every array's axis: the genders, and then the others by the alphabet."""
    found = set(cells)
    return [label for label in GENDERS if label in found] + sorted(found - set(GENDERS))
