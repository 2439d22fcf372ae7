"""Read sentences that have a blank and any options for it, and turn them into questions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from pronounlab.engine.messages import Message, Question
from pronounlab.errors import refuse
from pronounlab.files.formats import spell
from pronounlab.tasks.pairs.options import match_option, split_options
from pronounlab.tasks.pairs.placeholders import FULL_STOP, fill_roles, split_at_blanks
from pronounlab.tasks.pairs.spacing import needs_space
from pronounlab.tasks.pairs.table import pad, with_spaces

#: With more different options than this, a column for each would leave the table nearly empty.
MOST_NAMED_OPTIONS = 100


class Blank(NamedTuple):
    """One row of a user's table: a sentence that is cut at its blank, and the options to score there."""

    before: str
    after: str  # is scored with each option, and is empty unless the whole sentence is to be scored
    options: list[str]
    is_gap: bool  # is false if the sentence has no blank, so that the options follow it
    gold: str | None  # the right option, if the table gives it
    place: str  # the file and row, for messages

    def ask(self, count: int) -> Question:
        """Ask with so many options. The first stands in for any that the row lacks."""
        prompt = self.before
        if not self.is_gap:
            endings = with_spaces(prompt, self.options)
        elif "" not in self.options:
            endings = [option + self.after for option in self.options]
        else:
            # The space before the blank moves into the endings, since the empty option may go without it.
            prompt = self.before.rstrip(" ")
            space = self.before[len(prompt) :]
            empty_ending = self._close_gap(prompt, space)
            endings = [space + option + self.after if option else empty_ending for option in self.options]
        return Question(Message(prompt), pad(endings, count), {})

    def _close_gap(self, prompt: str, space: str) -> str:
        """Return what follows the prompt if the blank stays empty. `space` stood between the prompt and the blank.

        One of the blank's spaces goes with it: "saw ___ geese" becomes "saw geese", and "saw ___." becomes "saw."
        """
        rest = self.after.lstrip(" ")
        if space:
            return space + rest if needs_space(prompt, rest) else rest
        return self.after if prompt else rest


def read_blanks(
    table: pd.DataFrame, name: object, options: Sequence[str] | None, gold: pd.Series | None, whole: bool
) -> list[Blank]:
    """Read each row's blank. `options` serve the rows that have none, and `whole` keeps the text after the blank.

    Messages name a row by the table's index.
    """
    golds = [None] * len(table) if gold is None else [spell(cell) for cell in gold]
    blanks = []
    problems = []
    for number, row, row_gold in zip(table.index, table.to_dict("records"), golds, strict=True):
        try:
            blanks.append(_read_blank(row, options, row_gold, whole, place=f"{name}: row {number}"))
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
    by_name = len(distinct) <= max(MOST_NAMED_OPTIONS, longest_row)
    columns = []
    for blank in blanks:
        suffixes = blank.options if by_name else range(1, len(blank.options) + 1)
        columns.append([f"p_{suffix}" for suffix in suffixes])
    return columns


def _read_blank(
    row: dict[str, Any], shared_options: Sequence[str] | None, gold: str | None, whole: bool, place: str
) -> Blank:
    """Read one row, or raise a ValueError that says what is wrong with it."""
    pieces = split_at_blanks(read_sentence(row))
    blank_count = len(pieces) - 1
    if blank_count > 1:
        raise ValueError(f"the sentence has {blank_count} blanks. Keep one")
    is_gap = blank_count == 1
    before = pieces[0]
    after = pieces[1].rstrip() if is_gap and whole else ""

    options = split_options(row.get("options")) or split_options(shared_options)
    if len(options) < 2:
        raise ValueError("there are fewer than two options. Set them apart with |")
    if "" in options and not after:
        raise ValueError("an option is empty, and no text after the blank is scored. Score some, or remove the option")
    if not is_gap and FULL_STOP.search(before) and all(option[0].islower() for option in options):
        raise ValueError(
            "the sentence has no blank, so the options would follow its full stop. Put ___ where they belong, "
            "even if that is its end"
        )

    if gold is not None:
        gold = match_option(gold, options)
        if gold not in options:
            raise ValueError(f"the gold answer {gold!r} is none of {', '.join(options)}. Correct it")
    return Blank(before, after, options, is_gap, gold, place)
