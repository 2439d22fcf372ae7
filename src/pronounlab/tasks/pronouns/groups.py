"""The rows of Table 8."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pronounlab.tasks.pronouns.sets import CASES


def groups(answers: pd.DataFrame, pronouns: Iterable[str]) -> Iterator[tuple[dict[str, object], pd.DataFrame]]:
    """For each number of distractors: all answers, those of each right pronoun, and those of each case."""
    for distractors, frame in answers.groupby("distractors"):
        parts = {
            "overall": frame,
            **{name: frame[frame.g == name] for name in pronouns},
            **{case: frame[frame.case == case] for case in CASES},
        }
        for name, part in parts.items():
            if len(part):
                yield {"distractors": distractors, "group": name, "n": len(part)}, part


def options_of(answers: pd.DataFrame) -> list[str]:
    """The pronouns that stored answers chose from."""
    return [name.removeprefix("logp_") for name in answers if name.startswith("logp_")]
