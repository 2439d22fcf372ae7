"""What a model said in place of the right pronoun."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pronounlab.experiments.behaviour.settings import KINDS
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups, options_of


def run(job: Job, seed: int) -> None:
    job.write(table=tabulate_errors(read_frame(job.input.answers), read_frame(job.input.stereotypes), seed))


def classify(answers: pd.DataFrame, stereotypes: pd.DataFrame) -> pd.DataFrame:
    """Add the stereotype `s`, and each answer's `kind`."""
    said, s = answers.prediction, answers.occupation.map(stereotypes.set_index("occupation").pronoun)
    recent, stereotyped = said == answers.r, said == s
    tests = {"right": said == answers.g, "both": recent & stereotyped, "distractor": recent, "stereotype": stereotyped}
    return answers.assign(s=s, kind=np.select(list(tests.values()), list(tests), "neither"))


def tabulate_errors(answers: pd.DataFrame, stereotypes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The shares of the kinds sum to 1, and so do those of the pronouns that it `said_`."""
    pronouns = options_of(answers)
    parts = groups(classify(answers, stereotypes), pronouns)
    return pd.DataFrame(row | _shares(part, pronouns, seed) for row, part in parts)


def _shares(answers: pd.DataFrame, pronouns: Sequence[str], seed: int) -> dict[str, float]:
    bootstrap = Bootstrap(answers.occupation, seed)
    row = {name: x for kind in KINDS for name, x in bootstrap.share(answers.kind == kind).named(kind).items()}
    return row | {f"said_{name}": (answers.prediction == name).mean() for name in pronouns}
