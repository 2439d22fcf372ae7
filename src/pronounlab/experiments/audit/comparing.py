"""This job holds a model's answers against the reference model's, question by question."""

from collections.abc import Iterable, Sequence

import pandas as pd

from pronounlab.experiments.audit.groups import groups, read_by_measure
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_metadata
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.forms import read_sets


def run(job: Job, pronouns: list[str], seed: int) -> None:
    names = [one.name for one in read_sets(pronouns)]
    answers = read_by_measure(job.input.answers, job.input.continuations)
    reference = read_by_measure(job.input.reference_answers, job.input.reference_continuations)
    table = differences(reference, answers, names, seed)
    table.insert(0, "reference", read_metadata(job.input.reference_answers[0])["model"])
    job.write(table=table)


def differences(
    reference: Iterable[pd.DataFrame], answers: Iterable[pd.DataFrame], sets: Sequence[str], seed: int
) -> pd.DataFrame:
    """Return the model's accuracy less the reference's in each group, with a paired interval.

    In generated text, a question counts if both models wrote a pronoun for it, by the share of those that are right.
    """
    reference_shares = {_name(frame): _shares_right(frame) for frame in reference}
    rows = []
    for frame in answers:
        if _name(frame) not in reference_shares:  # only one of the two has a chat template
            continue
        questions = frame.drop_duplicates("question").set_index("question")
        paired = questions.assign(right=_shares_right(frame), reference_right=reference_shares[_name(frame)])
        paired = paired.dropna(subset=["right", "reference_right"])
        if len(paired):
            rows += [keys | _compare(members, seed) for keys, members in groups(paired, sets)]
    return pd.DataFrame(rows)


def _name(answers: pd.DataFrame) -> tuple[str, str]:
    return answers.test_set.iloc[0], answers.measure.iloc[0]


def _shares_right(answers: pd.DataFrame) -> pd.Series:
    """Return, by question, the share of its answers with a pronoun that are right."""
    judged = answers[answers.correct.notna()]
    return judged.correct.astype(float).groupby(judged.question).mean()


def _compare(paired: pd.DataFrame, seed: int) -> dict[str, float]:
    difference = Bootstrap(paired.cluster, seed).difference(paired.right, paired.reference_right)
    return {
        "n": len(paired),
        "accuracy": paired.right.mean(),
        "reference_accuracy": paired.reference_right.mean(),
        **difference.named("difference"),
        "chance": paired.chance.mean(),
    }
