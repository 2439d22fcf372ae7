"""A finished run's answers, beside the sentences that they answer."""

from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.behaviour.errors import classify
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.records import follows_from

VARIABLES = ["occupation", "case", "g", "order", "distractors"]


def instances_of(run: Path) -> Path:
    """`run` is the folder of a model and a condition."""
    return run.parents[2] / "data" / run.name / "instances.parquet"


def read_answers(run: Path) -> pd.DataFrame:
    answers, instances = read_frame(run / "answers.parquet"), read_frame(source := instances_of(run))
    current = follows_from(run.parents[2], run / "base_accuracy.parquet", source)
    if not (current and answers[VARIABLES].equals(instances[VARIABLES])):
        raise InputError(
            f"{run / 'answers.parquet'} answers other sentences than {source} now has. Run the study again."
        )
    answers.insert(0, "sentence", instances.text)
    answers = answers.assign(correct=answers.prediction == answers.g)
    stereotypes = read_stereotypes(run)
    return answers if stereotypes is None else classify(answers, stereotypes)


def read_stereotypes(run: Path) -> pd.DataFrame | None:
    """Those that the error table was made with, if there is one."""
    if not (errors := run / "errors.parquet").exists():
        return None
    return read_frame(run / Path(read_metadata(errors)["inputs"]["stereotypes"]).name)
