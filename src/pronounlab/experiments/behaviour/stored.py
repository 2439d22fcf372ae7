"""These functions read a finished run's answers, beside the sentences that they answer.

A run is the folder of one model under one condition: <study>/models/<model>/<condition>.
"""

from pathlib import Path

import pandas as pd

from pronounlab.errors import InputError
from pronounlab.experiments.behaviour.errors import classify
from pronounlab.files.artifacts import read_frame, read_metadata
from pronounlab.files.records import follows_from

#: The columns that the answers have in common with the instances.
VARIABLES = ["occupation", "case", "g", "order", "distractors"]


def study_of(run: Path) -> Path:
    """Return the folder of the study that a run belongs to."""
    return run.parents[2]


def instances_of(run: Path) -> Path:
    """Return the file of the instances that all models answer under the run's condition."""
    return study_of(run) / "data" / run.name / "instances.parquet"


def read_answers(run: Path) -> pd.DataFrame:
    """Return each answer with its `sentence` and whether it is `correct`, and its kind if there is an error table."""
    answers_path = run / "answers.parquet"
    instances_path = instances_of(run)
    answers = read_frame(answers_path)
    instances = read_frame(instances_path)

    is_current = follows_from(study_of(run), run / "base_accuracy.parquet", instances_path)
    if not is_current or not answers[VARIABLES].equals(instances[VARIABLES]):
        raise InputError(f"{answers_path} answers other sentences than {instances_path} now has. Run the study again.")

    answers.insert(0, "sentence", instances.text)
    answers = answers.assign(correct=answers.prediction == answers.g)
    stereotypes = read_stereotypes(run)
    if stereotypes is None:
        return answers
    return classify(answers, stereotypes)


def read_stereotypes(run: Path) -> pd.DataFrame | None:
    """Return the stereotypes that the run's error table was made with, or None if it has no such table."""
    errors_path = run / "errors.parquet"
    if not errors_path.exists():
        return None
    recorded_path = Path(read_metadata(errors_path)["inputs"]["stereotypes"])
    return read_frame(run / recorded_path.name)
