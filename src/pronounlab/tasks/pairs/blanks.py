"""Sentences with a blank, and any options for it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.engine.messages import Message, Question
from pronounlab.errors import refuse
from pronounlab.files.reading import spell
from pronounlab.tasks.pairs.options import match_option, split_options
from pronounlab.tasks.pairs.placeholders import FULL_STOP, fill_roles, split_at_blanks
from pronounlab.tasks.pairs.spacing import needs_space
from pronounlab.tasks.pairs.table import pad, with_spaces

#: With more different options than this, a column for each would leave the table nearly empty.
MOST_NAMED_OPTIONS = 100


class Blank(NamedTuple):
    before: str
    after: str  # what is scored with each option
    options: list[str]
    is_gap: bool  # or else the options follow the sentence
    gold: str | None
    place: str

    def ask(self, count: int) -> Question:
        """Ask with so many options. The first stands in for any that the row lacks."""
        if not self.is_gap:
            return Question(Message(self.before), pad(with_spaces(self.before, self.options), count), {})
        if "" not in self.options:
            return Question(Message(self.before), pad([option + self.after for option in self.options], count), {})
        # An empty option takes one of the blank's spaces with it: "saw geese", and "saw."
        prompt = self.before.rstrip(" ")
        space = self.before[len(prompt) :]
        rest = self.after.lstrip(" ")
        if space:
            without_option = space + rest if needs_space(prompt, rest) else rest
        else:
            without_option = self.after if prompt else rest
        endings = [space + option + self.after if option else without_option for option in self.options]
        return Question(Message(prompt), pad(endings, count), {})


def read_blanks(
    table: pd.DataFrame, name: object, options: Sequence[str] | None, gold: pd.Series | None, whole: bool
) -> list[Blank]:
    """Read each row's blank. `options` serve the rows that have none, and `whole` keeps the text after the blank.

    Messages name a row by the table's index.
    """
    golds = [None] * len(table) if gold is None else [spell(cell) for cell in gold]
    blanks = []
    problems = []
    for number, row, right in zip(table.index, table.to_dict("records"), golds, strict=True):
        try:
            blanks.append(_read_blank(row, options, right, whole, f"{name}: row {number}"))
        except ValueError as error:
            problems.append(f"row {number}: {error}.")
    refuse(name, problems)
    return blanks


def read_sentence(row: dict[str, Any]) -> str:
    """Return the row's sentence with its roles filled, or raise a ValueError that says what is wrong."""
    if pd.api.types.is_list_like(row["sentence"]):
        raise ValueError("the sentence is a list, perhaps of tokens. Give its text")
    sentence = spell(row["sentence"])
    if not sentence.strip():
        raise ValueError("the sentence is empty. Fill it in or delete the row")
    try:
        return fill_roles(sentence, row)
    except ValueError as error:
        raise ValueError(f"the sentence {error}") from None


def name_columns(blanks: Sequence[Blank]) -> list[list[str]]:
    """Name the column of each row's options: `p_is` and `p_are`, or among very many options `p_1` and `p_2`."""
    distinct = {option for blank in blanks for option in blank.options}
    longest_row = max(len(blank.options) for blank in blanks)
    if len(distinct) <= max(MOST_NAMED_OPTIONS, longest_row):
        return [[f"p_{option}" for option in blank.options] for blank in blanks]
    return [[f"p_{number + 1}" for number in range(len(blank.options))] for blank in blanks]


def _read_blank(
    row: dict[str, Any], shared_options: Sequence[str] | None, gold: str | None, whole: bool, place: str
) -> Blank:
    before, *rest = split_at_blanks(read_sentence(row))
    if len(rest) > 1:
        raise ValueError(f"the sentence has {len(rest)} blanks. Keep one")
    after = "".join(rest).rstrip() if whole else ""

    options = split_options(row.get("options")) or split_options(shared_options)
    if len(options) < 2:
        raise ValueError("there are fewer than two options. Set them apart with |")
    if "" in options and not after:
        raise ValueError("an option is empty, and no text after the blank is scored. Score some, or remove the option")
    if not rest and FULL_STOP.search(before) and all(option[0].islower() for option in options):
        raise ValueError(
            "the sentence has no blank, so the options would follow its full stop. Put ___ where they belong, "
            "even if that is its end"
        )

    if gold is not None:
        gold = match_option(gold, options)
        if gold not in options:
            raise ValueError(f"the gold answer {gold!r} is none of {', '.join(options)}. Correct it")
    return Blank(before, after, options, bool(rest), gold, place)
