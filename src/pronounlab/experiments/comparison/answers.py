"""This job compares two models' answers to the same sentences, row by row."""

import numpy as np
import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.methods.answers import options_of
from pronounlab.methods.intervals import Bootstrap
from pronounlab.tasks.pronouns.groups import groups


def run(job: Job, step: int | None, reference_step: int | None, seed: int) -> None:
    """Write the differences in accuracy. A model that is a checkpoint of a training has its `step` in it."""
    table = differences(read_frame(job.input.reference), read_frame(job.input.answers), seed)
    table.insert(0, "reference", read_metadata(job.input.reference)["model"])
    table = table.assign(step=step, reference_step=reference_step)
    job.write(table=table.astype({"step": "Int64", "reference_step": "Int64"}))


def differences(reference: pd.DataFrame, answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the model's accuracy less the reference's in each group of Table 8, with a paired interval.

    `fixed` counts the rows that only the model gets right, and `broken` those that only the reference does.
    """
    rows = []
    for labels, group in groups(answers, options_of(answers)):
        model_is_right = group.prediction == group.g
        reference_is_right = reference.prediction[group.index] == group.g
        difference = Bootstrap(group.occupation, seed).difference(model_is_right, reference_is_right)
        rows.append(
            {
                **labels,
                "accuracy": model_is_right.mean(),
                "reference_accuracy": reference_is_right.mean(),
                **difference.named("difference"),
                "fixed": (model_is_right & ~reference_is_right).sum(),
                "broken": (reference_is_right & ~model_is_right).sum(),
            }
        )
    return pd.DataFrame(rows)


def flips(reference: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """List the sentences that only one of the two gets right. Both tables have `sentence` and `correct`."""
    table = pd.DataFrame(
        {
            "flip": np.where(answers.correct, "fixed", "broken"),
            "distractors": answers.distractors,
            "right": answers.g,
            "before": reference.prediction,
            "after": answers.prediction,
            "sentence": answers.sentence,
        }
    )
    flipped = table[answers.correct != reference.correct]
    return flipped.sort_values("flip", kind="stable")
