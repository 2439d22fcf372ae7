"""Reading a user's table of pairs."""

from pathlib import Path

import pandas as pd

from pronounlab.files.reading import read_table
from pronounlab.tasks.pairs.table import COLUMNS, PairTable


def read_rows(path: Path) -> pd.DataFrame:
    optional = dict.fromkeys(("options", "group", "split"), ())
    return read_table(path, dict.fromkeys(COLUMNS, ()), optional, prompts=COLUMNS[:2])


def read_pairs(path: Path) -> PairTable:
    return PairTable(read_rows(path), path.name)
