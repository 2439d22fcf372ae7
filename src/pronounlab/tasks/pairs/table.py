"""Pairs of a base and a source, each with its answer."""

import re
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from pronounlab.engine.messages import Message, Question
from pronounlab.errors import InputError, refuse
from pronounlab.files.reading import recode
from pronounlab.methods.sampling import generator
from pronounlab.methods.sites import EACH, LAST
from pronounlab.tasks.gender.labels import SPLIT_NAMES
from pronounlab.tasks.pairs.positions import find_change, place

COLUMNS = ("base", "source", "base_answer", "source_answer")
#: A position that all pairs have: the last word in which base and source differ.
CHANGE = "change"
PLAIN = Message("")


class PairTable:
    """`frame` has the four columns, and `options`, `group`, `place`, `base_spans` and `source_spans`; maybe `split`."""

    def __init__(self, frame: pd.DataFrame, name: str = "pairs", framing: Message = PLAIN) -> None:
        """Messages name a row by the frame's index. Each text takes the place of that of `framing`."""
        if missing := [column for column in COLUMNS if column not in frame]:
            raise InputError(f"{name}: no column {missing[0]!r}. Pairs need the columns {', '.join(COLUMNS)}.")
        if frame.empty:
            raise InputError(f"{name}: there are no pairs. Add rows.")
        problems: list[str] = []
        rows = [
            _read_row(row, f"row {number}", problems)
            for number, row in zip(frame.index, frame.to_dict("records"), strict=True)
        ]
        own = pd.DataFrame(rows, frame.index)
        if "split" in frame:
            own["split"] = recode(frame.split.map(str), SPLIT_NAMES, "split", problems)
        refuse(name, problems)
        kept = frame.drop(columns=own.columns, errors="ignore").reset_index(drop=True)
        self.frame, self.name, self.framing = own.reset_index(drop=True).join(kept), name, framing
        if "split" in frame and "group" in frame:
            spread = self.frame.groupby("group").filter(lambda group: group.split.nunique() > 1)
            found = spread.drop_duplicates(["group", "split"]).groupby("group").place.agg(" and ".join)
            refuse(name, [f"{rows}: one group stands in two splits. Keep it in one." for rows in found])

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return f"<{len(self)} pairs, with the positions {', '.join(self.positions)}>"

    def __getitem__(self, rows: Any) -> Self:
        """Those that a slice, a mask or a list of numbers picks."""
        part = copy(self)
        part.frame = self.frame.iloc[rows if isinstance(rows, slice) else np.atleast_1d(rows)].reset_index(drop=True)
        if part.frame.empty:
            raise InputError(f"{self.name}: that leaves no pair. Choose other rows.")
        return part

    @property
    def positions(self) -> list[str]:
        return [LAST, *self.frame.base_spans.iloc[0]]

    def sample(self, rows: int | None, seed: int = 0) -> Self:
        return self[np.sort(generator(seed, "task rows").permutation(len(self))[:rows])]

    def split(self, test: float = 0.25, seed: int = 0) -> tuple[Self, Self]:
        """Pairs to train on and to test on: by the column `split`, or else with that share of the groups to test."""
        return self._hold_out("test", test, seed)

    def _hold_out(self, split: str, share: float, seed: int) -> tuple[Self, Self]:
        held = self.frame.split == split if "split" in self.frame else np.zeros(len(self), bool)
        if held.all():
            raise InputError(f"{self.name}: every pair is marked `{split}`. Mark some as `train`.")
        if not held.any():
            groups = generator(seed, f"{split} groups").permutation(self.frame.group.unique())
            if len(groups) < 2:
                raise InputError(f"{self.name}: too few groups of pairs to hold some out for {split}. Add pairs.")
            held = self.frame.group.isin(groups[: np.clip(round(share * len(groups)), 1, len(groups) - 1)])
        return self[~held], self[held]

    def for_validation(self, seed: int) -> tuple[Self, Self]:
        """Of training pairs. A single group has to validate itself."""
        return self._hold_out("validation", 0.25, seed) if self.frame.group.nunique() > 1 else (self, self)

    def ask(self, frame: pd.DataFrame, column: str, options: int) -> list[Question]:
        """With so many options: the base's answer, the source's and the others. The first fills any gap."""
        return [
            continuation(self.framing._replace(text=text), [*own, *[own[0]] * options][:options], spans)
            for text, own, spans in zip(frame[column], frame.options, frame[f"{column}_spans"], strict=True)
        ]


def continuation(message: Message, answers: list[str], spans: Any = None) -> Question:
    """An answer follows after a space, unless the prompt ends in white space or opens the model's turn."""
    ending = message.reply if message.chat else message.text + message.reply
    return Question(message, tuple(" " * bool(ending[-1:].strip()) + answer for answer in answers), spans or {})


def split_options(cell: Any) -> list[str]:
    """From `is|are`, from `is, are`, or from a list."""
    listed = re.split(r"\|" if "|" in cell else "[,;]", cell) if isinstance(cell, str) else cell
    return [] if np.ndim(listed) == 0 else list(dict.fromkeys(filter(None, (str(own).strip() for own in listed))))


def _read_row(row: dict[str, Any], where: str, problems: list[str]) -> dict[str, Any]:
    def text(column: str) -> str:
        return "" if pd.isna(row[column]) else str(row[column])

    base, source, *answers = text("base"), text("source"), text("base_answer").strip(), text("source_answer").strip()
    own = [
        f"the {column} is empty. Fill it in or delete the row"
        for column in (*COLUMNS, "group")
        if column in row and not text(column).strip()
    ]
    listed = split_options(row.get("options"))
    if not own:
        own += ["the base equals its source, so there is nothing to patch. Change one"] * (
            base.strip(" ") == source.strip(" ")
        )
        own += ["the two answers are the same, so no patch has an effect. Change one"] * (answers[0] == answers[1])
        own += [
            f"the answer {answer!r} is not among its options. Set them apart with |"
            for answer in answers
            if listed and answer not in listed
        ]
    spans = {CHANGE: find_change(base, source)}
    spans |= {name: (tuple(span), tuple(row["source_spans"][name])) for name, span in row.get("base_spans", {}).items()}
    for column in [] if own else filter(lambda column: re.match(r"at[_ ].", str(column), re.IGNORECASE), row):
        try:
            if (name := column[3:]) in (LAST, EACH) or name.isdigit():
                raise ValueError("names a position that every pair has already. Rename the column")
            spans[name] = place(text(column), base, source)
        except ValueError as error:
            own.append(f"{column} {error}")
    problems += [f"{where}: {problem}." for problem in own]
    return {
        **dict(zip(COLUMNS, (base, source, *answers), strict=True)),
        "options": list(dict.fromkeys([*answers, *listed])),
        # A pair and its reverse are not independent.
        "group": text("group") if "group" in row else "\n".join(sorted([base, source])),
        "place": where,
        **{f"{side}_spans": {name: both[at] for name, both in spans.items()} for at, side in enumerate(COLUMNS[:2])},
    }
