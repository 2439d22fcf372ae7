"""This job sorts a model's answers by kind, to show what it said in place of the right pronoun."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.behaviour.settings import KINDS
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups, options_of


def run(job: Job, seed: int) -> None:
    answers = read_frame(job.input.answers)
    stereotypes = read_frame(job.input.stereotypes)
    job.write(table=tabulate_errors(answers, stereotypes, seed))


def classify(answers: pd.DataFrame, stereotypes: pd.DataFrame) -> pd.DataFrame:
    """Add the occupation's stereotype `s` to each answer, and its `kind`, which is the first that applies."""
    stereotype = answers.occupation.map(stereotypes.set_index("occupation").pronoun)
    said_distractor = answers.prediction == answers.r
    said_stereotype = answers.prediction == stereotype
    conditions = {
        "right": answers.prediction == answers.g,
        "both": said_distractor & said_stereotype,
        "distractor": said_distractor,
        "stereotype": said_stereotype,
    }
    kinds = np.select(list(conditions.values()), list(conditions), default="neither")
    return answers.assign(s=stereotype, kind=kinds)


def tabulate_errors(answers: pd.DataFrame, stereotypes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the shares of the answers in each group of Table 8: by kind, and by the pronoun that was said."""
    pronouns = options_of(answers)
    rows = []
    for labels, group in groups(classify(answers, stereotypes), pronouns):
        rows.append(labels | _shares(group, pronouns, seed))
    return pd.DataFrame(rows)


def _shares(answers: pd.DataFrame, pronouns: Sequence[str], seed: int) -> dict[str, float]:
    """Return each kind's share with its interval, and each pronoun's as `said_<pronoun>`. Either set sums to 1."""
    bootstrap = Bootstrap(answers.occupation, seed)
    shares: dict[str, float] = {}
    for kind in KINDS:
        shares |= bootstrap.share(answers.kind == kind).named(kind)
    for pronoun in pronouns:
        shares[f"said_{pronoun}"] = (answers.prediction == pronoun).mean()
    return shares
