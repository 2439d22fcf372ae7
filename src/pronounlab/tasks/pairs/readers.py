"""Read a user's table of pairs."""

from pathlib import Path

import pandas as pd

from pronounlab.errors import refuse
from pronounlab.files.reading import find_empty, read_table
from pronounlab.tasks.pairs.groups import SIDES
from pronounlab.tasks.pairs.placeholders import ROLE_COLUMNS
from pronounlab.tasks.pairs.table import COLUMNS, SOURCE_HAS_ANSWER, PairTable


def read_rows(path: Path) -> pd.DataFrame:
    """Read the table's cells as text, with its prompts exactly as they were written."""
    required = dict.fromkeys(COLUMNS, ())
    optional = {"control": (), "options": (), "group": (), "split": (), SOURCE_HAS_ANSWER: (), **ROLE_COLUMNS}
    rows = read_table(path, required, optional, prompts=SIDES)
    refuse(path, find_empty(rows, COLUMNS))
    return rows


def read_pairs(path: Path) -> PairTable:
    return PairTable(read_rows(path), path.name)
