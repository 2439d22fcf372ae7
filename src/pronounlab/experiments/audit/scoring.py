"""This job answers a test set's questions by probability."""

from pronounlab.experiments.job import Job
from pronounlab.experiments.sentence_scores import score_questions
from pronounlab.files.artifacts import read_frame
from pronounlab.models.adapter import LoadedModel


def run(job: Job, model: LoadedModel) -> None:
    job.write(answers=score_questions(model, read_frame(job.input.questions)))
