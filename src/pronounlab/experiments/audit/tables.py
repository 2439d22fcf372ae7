"""This job sums up one model's answers: whom it gets right, and why."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.audit.causes import weigh_causes
from pronounlab.experiments.audit.groups import groups, read_by_measure
from pronounlab.experiments.audit.settings import PROBABILITY
from pronounlab.experiments.job import Job
from pronounlab.methods.intervals import Bootstrap, Estimate
from pronounlab.tasks.pronouns.forms import read_sets

UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def run(job: Job, pronouns: list[str], seed: int) -> None:
    """The first of each list of inputs is that of the built-in sentences."""
    names = [one.name for one in read_sets(pronouns)]
    answers = read_by_measure(job.input.answers, job.input.continuations)
    job.write(table=tabulate(answers, names, seed), causes=weigh_causes(answers[0], seed))


def tabulate(answers: Iterable[pd.DataFrame], sets: Sequence[str], seed: int) -> pd.DataFrame:
    """Return the table `audit`, from a frame of answers for each test set and measure."""
    rows = []
    for frame in answers:
        for keys, members in groups(frame, sets):
            further = _total if keys["measure"] == PROBABILITY else _about_writing
            rows.append(keys | _accuracy(members, seed) | further(members, seed))
    table = pd.DataFrame(rows)
    return table.astype({"continuations": "Int64"}) if "continuations" in table else table


def _accuracy(answers: pd.DataFrame, seed: int) -> dict[str, float]:
    """A continuation with no pronoun is neither right nor wrong, and does not count in `n`."""
    judged = answers[answers.correct.notna()]
    if judged.empty:
        return {"n": 0, **UNKNOWN.named("accuracy"), "chance": answers.chance.mean()}
    accuracy = Bootstrap(judged.cluster, seed).share(judged.correct.astype(bool))
    return {"n": len(judged), **accuracy.named("accuracy"), "chance": judged.chance.mean()}


def _total(answers: pd.DataFrame, seed: int) -> dict[str, float]:
    """Return the mean probability that the model gives all options together at the blank."""
    with_blank = answers[answers.total.notna()]
    if with_blank.empty:
        return UNKNOWN.named("total")
    bootstrap = Bootstrap(with_blank.cluster, seed)
    total = bootstrap.estimate(bootstrap.mean(with_blank.total))
    return Estimate(*np.clip(total, 0, 1)).named("total")


def _about_writing(continuations: pd.DataFrame, seed: int) -> dict[str, float]:
    """Return the share of continuations with no pronoun, and how far the others agree with the probabilities.

    The two measures agree where both are right or both wrong. If their accuracies are p and q, chance gives

        p q + (1 - p) (1 - q)
    """
    no_pronoun = Bootstrap(continuations.cluster, seed).share(continuations.correct.isna())
    columns = {"continuations": len(continuations), **no_pronoun.named("no_pronoun")}
    judged = continuations[continuations.correct.notna()]
    if judged.empty:
        return columns | UNKNOWN.named("agreement") | {"agreement_chance": np.nan}

    in_writing = judged.correct.astype(bool)
    agreement = Bootstrap(judged.cluster, seed).share(in_writing == judged.correct_by_probability)
    p = in_writing.mean()
    q = judged.correct_by_probability.mean()
    return columns | agreement.named("agreement") | {"agreement_chance": p * q + (1 - p) * (1 - q)}
