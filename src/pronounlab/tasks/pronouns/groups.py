"""Group a model's answers into the rows of Table 8 of Trinley et al."""

from collections.abc import Iterable, Iterator

import pandas as pd

from pronounlab.tasks.pronouns.sets import CASES


def groups(answers: pd.DataFrame, pronouns: Iterable[str]) -> Iterator[tuple[dict[str, object], pd.DataFrame]]:
    """Yield each row's keys (`distractors`, `group` and `n`) with its answers. An empty group is left out.

    For each number of distractors, the groups are all answers, those of each right pronoun g, and those of each case.
    """
    for distractors, overall in answers.groupby("distractors"):
        by_pronoun = {pronoun: overall[overall.g == pronoun] for pronoun in pronouns}
        by_case = {case: overall[overall.case == case] for case in CASES}
        for group, members in {"overall": overall, **by_pronoun, **by_case}.items():
            if len(members):
                yield {"distractors": distractors, "group": group, "n": len(members)}, members
