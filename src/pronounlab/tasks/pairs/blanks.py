"""Sentences with a blank, and any options for it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from pronounlab.engine.messages import Message, Question
from pronounlab.errors import refuse
from pronounlab.tasks.pairs.table import continuation, split_options

GAP = re.compile(r"_{3,}")


class Blank(NamedTuple):
    before: str
    after: str
    options: list[str]
    is_gap: bool  # or else the options follow the sentence
    gold: str | None
    place: str

    def ask(self, whole: bool, count: int) -> Question:
        """With so many options. The first stands in for any that it lacks."""
        options = [option + self.after * whole for option in [*self.options, *self.options[:1] * count][:count]]
        return (
            Question(Message(self.before), tuple(options), {})
            if self.is_gap
            else continuation(Message(self.before), options)
        )


def read_blanks(
    table: pd.DataFrame, name: object, options: Sequence[str] | None, gold: pd.Series | None
) -> list[Blank]:
    """`options` serve the rows that have none of their own. Messages name a row by the table's index."""
    blanks, problems, golds = [], [], [None] * len(table) if gold is None else gold.fillna("").map(str).tolist()
    for number, row, right in zip(table.index, table.to_dict("records"), golds, strict=True):
        sentence, own = str(row["sentence"]), split_options(row.get("options")) or split_options(options)
        before, *rest = GAP.split(sentence)
        if pd.isna(row["sentence"]) or not sentence.strip():
            problems.append(f"row {number}: the sentence is empty. Fill it in or delete the row.")
        elif len(rest) > 1:
            problems.append(f"row {number}: the sentence has {len(rest)} blanks. Keep one.")
        elif len(own) < 2:
            problems.append(f"row {number}: there are fewer than two options. Set them apart with |.")
        elif right is not None and (right := match_option(right, own)) not in own:
            problems.append(f"row {number}: the gold answer {right!r} is none of {', '.join(own)}. Correct it.")
        blanks.append(Blank(before, "".join(rest), own, bool(rest), right, f"{name}: row {number}"))
    refuse(name, problems)
    return blanks


def match_option(typed: str, options: Sequence[str]) -> str:
    """In any case, unless two options differ in nothing else."""
    found = [option for option in options if option.casefold() == typed.strip().casefold()]
    return found[0] if len(found) == 1 else typed.strip()


def warn_of_dropped(afters: Sequence[str], remedy: str) -> str | None:
    if count := sum(bool(re.search(r"\w", after)) for after in afters):
        return f"Warning: {count} of {len(afters)} sentences have words after the blank, which are not read. {remedy}"
    return None
