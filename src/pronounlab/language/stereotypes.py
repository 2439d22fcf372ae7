"""A stereotype table that the user gives in place of a probe."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pronounlab.errors import refuse
from pronounlab.language.pronouns import Pronouns
from pronounlab.language.reading import read_table, recode


def read_stereotypes(path: Path, occupations: Sequence[str], pronouns: Pronouns) -> pd.DataFrame:
    """`occupation, pronoun` for the templates' occupations. The file may cover more."""
    frame = read_table(path, {"occupation": (), "pronoun": ("stereotype",)})
    problems: list[str] = []
    frame["pronoun"] = recode(frame.pronoun, dict.fromkeys(pronouns.names, ()), "pronoun", problems)
    given = dict(list(frame.groupby(frame.occupation.str.casefold())))
    for occupation in occupations:
        rows = given.get(occupation.casefold())
        if rows is None:
            problems.append(f"no row for {occupation!r}, which the templates use. Add one.")
        elif rows.pronoun.nunique() > 1:
            problems.append(f"rows {', '.join(map(str, rows.index))}: {occupation!r} has two pronouns. Keep one.")
    refuse(path, problems)
    stereotypes = [given[occupation.casefold()].pronoun.iloc[0] for occupation in occupations]
    return pd.DataFrame({"occupation": occupations, "pronoun": stereotypes})
