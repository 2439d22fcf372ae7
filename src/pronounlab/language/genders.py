"""The three labels of the neuron study, and the names that they go by in users' files."""

import pandas as pd

from pronounlab.language.reading import recode

GENDERS = ("masculine", "feminine", "neutral")
NAMES = {
    "masculine": ("male", "m", "masc"),
    "feminine": ("female", "f", "fem"),
    "neutral": ("gender-neutral", "n"),
}
HEADERS = ("label", "labels")


def read_genders(cells: pd.Series, problems: list[str]) -> pd.Series:
    return recode(cells, NAMES, "label", problems)
