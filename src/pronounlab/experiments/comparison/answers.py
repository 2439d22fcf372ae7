"""Paired differences in accuracy, and the sentences that they come from."""

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups, options_of


def run(job: Job, step: int | None, reference_step: int | None, seed: int) -> None:
    table = differences(read_frame(job.input.reference), read_frame(job.input.answers), seed)
    table.insert(0, "reference", read_metadata(job.input.reference)["model"])
    job.write(
        table=table.assign(step=step, reference_step=reference_step).astype(
            dict.fromkeys(["step", "reference_step"], "Int64")
        )
    )


def differences(reference: pd.DataFrame, answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    """`fixed` and `broken` count the rows that only the model, or only the reference, gets right."""
    rows = []
    for row, part in groups(answers, options_of(answers)):
        after, before = part.prediction == part.g, reference.prediction[part.index] == part.g
        bootstrap = Bootstrap(part.occupation, seed)
        row |= {"accuracy": after.mean(), "reference_accuracy": before.mean()}
        row |= bootstrap.difference(after, before).named("difference")
        rows.append(row | {"fixed": (after & ~before).sum(), "broken": (before & ~after).sum()})
    return pd.DataFrame(rows)


def flips(reference: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Both have their sentences."""
    table = pd.DataFrame({"flip": np.where(answers.correct, "fixed", "broken"), "distractors": answers.distractors})
    table = table.assign(
        right=answers.g, before=reference.prediction, after=answers.prediction, sentence=answers.sentence
    )
    return table[answers.correct != reference.correct].sort_values("flip", kind="stable")
