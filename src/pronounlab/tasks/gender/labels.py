"""The labels and splits of a corpus's sentences. Tables call a label `gender`, whatever it stands for."""

from collections.abc import Iterable

GENDERS = ("masculine", "feminine", "neutral")
SPLITS = ("train", "validation", "test")
#: The other ways in which a table or a file's name may spell each split.
SPLIT_NAMES = {"train": ("training",), "validation": ("valid", "val", "dev"), "test": ("testing",)}
#: The split of a test sentence that is not tested on, because it or a version of it is trained on.
LEFT_OUT = "left out"


def present_splits(splits: Iterable[str]) -> list[str]:
    """List the three splits, and LEFT_OUT where any sentence is."""
    return [*SPLITS, LEFT_OUT] if LEFT_OUT in set(splits) else list(SPLITS)


def labels_of(cells: Iterable[str]) -> list[str]:
    """List the distinct labels in the order of every array's label axis: the genders, then others by the alphabet."""
    labels = set(cells)
    genders = [gender for gender in GENDERS if gender in labels]
    return genders + sorted(labels - set(GENDERS))
