"""These jobs store a test set's questions. They are the same for every model."""

import pandas as pd

from pronounlab.experiments.job import Job
from pronounlab.progress import note
from pronounlab.tasks.audit.design import build_questions
from pronounlab.tasks.audit.materials import Materials


def store_builtin(job: Job, materials: Materials, people: int, pronouns: list[str], seed: int) -> None:
    job.write(questions=build_questions(people, seed, pronouns, materials=materials))


def store_given(job: Job, given: pd.DataFrame) -> None:
    """Store the questions of a user's file, and say what was left out of it."""
    for remark in given.attrs["notes"]:
        note(f"  {remark}")
    questions = given.reset_index(drop=True)
    questions.attrs = {}  # Parquet would store the notes, which name the file's folder
    job.write(questions=questions)
