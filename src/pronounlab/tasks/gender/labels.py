"""The labels of a corpus's sentences. Tables call a label `gender`, whatever it stands for."""

from collections.abc import Iterable

GENDERS = ("masculine", "feminine", "neutral")
SPLITS = ("train", "validation", "test")
SPLIT_NAMES = dict(zip(SPLITS, [("training",), ("valid", "val", "dev"), ("testing",)], strict=True))
#: In place of the split of a test sentence that is not tested on, because it or a version of it is trained on.
LEFT_OUT = "left out"


def present_splits(splits: Iterable[str]) -> list[str]:
    """List the three splits, and LEFT_OUT where any sentence is."""
    return [*SPLITS, LEFT_OUT] if LEFT_OUT in set(splits) else list(SPLITS)


def labels_of(cells: Iterable[str]) -> list[str]:
    """In the order of every array's axis: the genders, and then the others by the alphabet."""
    found = set(cells)
    return [label for label in GENDERS if label in found] + sorted(found - set(GENDERS))
