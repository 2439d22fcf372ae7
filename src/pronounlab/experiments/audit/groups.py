"""Sort a model's answers into the rows of the audit's tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pronounlab.experiments.audit.settings import BESIDE, CHAT, CROSSED, GENERATION, OVERALL, PROBABILITY, PRONOUNS
from pronounlab.files.artifacts import read_frame
from pronounlab.tasks.audit.questions import groupings
from pronounlab.tasks.sources import BUILTIN

#: These groups of the built-in sentences are split by pronoun too. Generated text has too few samples for more.
CROSSED_GROUPINGS = {PROBABILITY: ("introduction", "company", "name", "form"), GENERATION: ("introduction", "company")}


class Group(NamedTuple):
    by: str  # what the answers are grouped by
    name: str
    answers: pd.DataFrame


def read_by_measure(scored_files: Sequence[Path], continuation_files: Sequence[Path]) -> list[pd.DataFrame]:
    """Read one model's answers as `split_by_measure` gives them. Each test set has a file in both lists."""
    answers = []
    for scored_file, continuation_file in zip(scored_files, continuation_files, strict=True):
        answers += split_by_measure(read_frame(scored_file), read_frame(continuation_file))
    return answers


def split_by_measure(scored: pd.DataFrame, continuations: pd.DataFrame) -> list[pd.DataFrame]:
    """Return a frame for each `test_set` and `measure`, whose rows are answers to the numbered `question`.

    A continuation also says whether its question was `correct_by_probability`.
    """
    frames = [scored.assign(measure=PROBABILITY, question=range(len(scored)))]
    for _, rows in continuations.sort_values(["test_set", "question"]).groupby("test_set"):
        by_probability = scored.correct.to_numpy()[rows.question]
        frames.append(rows.assign(measure=GENERATION, correct_by_probability=by_probability))
    return frames


def groups(answers: pd.DataFrame, sets: Sequence[str]) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """Yield the keys of each row of a table, with its answers. These are of one test set and measure.

    No two groups have the same name: a value that would be ambiguous follows its column's name, as in "kind: he".
    """
    test_set = answers.test_set.iloc[0]
    measure = answers.measure.iloc[0]
    fixed = [Group(OVERALL, OVERALL, answers), *_by_pronouns(answers, sets)]
    further = list(_by_columns(answers))
    name_counts = Counter(group.name for group in [*fixed, *further])
    further = [_with_column(group) if name_counts[group.name] > 1 else group for group in further]

    crossed = []
    if test_set in (BUILTIN, CHAT):
        for group in [group for group in further if group.by in CROSSED_GROUPINGS[measure]]:
            for part in _by_pronouns(group.answers, sets):
                crossed.append(Group(f"{CROSSED}{group.by}", f"{part.name}, {group.name}", part.answers))

    for group in [*fixed, *further, *crossed]:
        keys = {"test_set": test_set, "measure": measure, "by": group.by, "group": group.name}
        yield keys, group.answers


def _by_pronouns(answers: pd.DataFrame, sets: Sequence[str]) -> Iterator[Group]:
    """People who take several sets are a group of their own, since a right "she" says nothing about "they"."""
    members = dict(iter(answers[answers.pronouns != ""].groupby("pronouns")))
    for name in dict.fromkeys([*sets, *members]):
        if name in members:
            yield Group(PRONOUNS, name, members[name])


def _by_columns(answers: pd.DataFrame) -> Iterator[Group]:
    for column in groupings(answers):
        by = column.removeprefix("by_")
        for value, members in answers[answers[column] != ""].groupby(column):
            yield Group(by, value, members)
        has_other = answers.other != ""
        if by == "company" and has_other.any():
            yield Group(by, BESIDE, answers[has_other])


def _with_column(group: Group) -> Group:
    return group._replace(name=f"{group.by}: {group.name}")
